from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(name="twice", ext_modules=[CUDAExtension("twice", ["module.cc", "twice.cu"])], cmdclass={"build_ext": BuildExtension})
