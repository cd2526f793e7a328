# shellcheck shell=sh
# Gives the CUDA toolkit the layout of NVIDIA's own, as links.
home=/usr/local/cuda
mkdir -p "$home/targets/x86_64-linux"
find "$home/" -xtype l -delete

# link FOLDER FILE...: a later file takes the place of an earlier one's link.
link() {
  into=$home/$1
  shift
  mkdir -p "$into"
  for file; do
    own=$into/${file##*/}
    case $file in */__init__.py | */__pycache__) continue ;; esac
    if [ -e "$file" ] && { [ -L "$own" ] || [ ! -e "$own" ]; }; then ln -sfn "$file" "$own"; fi
  done
}

link include /opt/venv/lib/python3.11/site-packages/nvidia/cudnn/include/*
link lib64 /opt/venv/lib/python3.11/site-packages/nvidia/cudnn/lib/*
link include /opt/venv/lib/python3.11/site-packages/nvidia/cu13/include/*
link lib64 /opt/venv/lib/python3.11/site-packages/nvidia/cu13/lib/*
(cd /opt/venv/lib/python3.11/site-packages/nvidia/cu13/bin 2>/dev/null || exit 0; for name in __nvcc_device_query bin2c compute-sanitizer crt cu++filt cuda-gdb cudafe++ cuobjdump fatbinary nvcc* nvdisasm nvlink nvprune ptxas tileiras; do link bin "$PWD/$name"; done)
link . /opt/venv/lib/python3.11/site-packages/nvidia/cu13/nvvm

# A linker looks for libNAME.so.
for file in "$home"/lib64/*.so.*; do
  [ ! -e "$file" ] || [ -e "${file%%.so.*}.so" ] || ln -sfn "${file##*/}" "${file%%.so.*}.so"
done
[ -e "$home/lib" ] || ln -sfn lib64 "$home/lib"
[ -e "$home/targets/x86_64-linux/bin" ] || ln -sfn ../../bin "$home/targets/x86_64-linux/bin"
[ -e "$home/targets/x86_64-linux/include" ] || ln -sfn ../../include "$home/targets/x86_64-linux/include"
[ -e "$home/targets/x86_64-linux/lib" ] || ln -sfn ../../lib64 "$home/targets/x86_64-linux/lib"
[ -e "$home/targets/x86_64-linux/nvvm" ] || ln -sfn ../../nvvm "$home/targets/x86_64-linux/nvvm"
