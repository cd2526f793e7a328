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

(cd /usr/include 2>/dev/null || exit 0; for name in cub cuda nv thrust; do link include "$PWD/$name"; done)
link bin /usr/lib/nvidia-cuda-toolkit/bin/crt
link . /usr/lib/cuda/nvvm
# Debian spreads the toolkit over /usr.
# shellcheck disable=SC2016 # dpkg-query fills these in.
files=$(dpkg-query --show --showformat '${source:Package} ${binary:Package}\n' | sed -n 's/^nvidia-cuda-toolkit //p' | xargs dpkg-query --listfiles)
for file in $(echo "$files" | grep -E '^/usr/(bin|include|lib/[^/]*-linux-gnu)/[^/]*$'); do
  case $file in
    /usr/bin/*) link bin "$file" ;;
    /usr/include/*) link include "$file" ;;
    *.so | *.so.* | *.a | */stubs) link lib64 "$file" ;;
  esac
done

# A linker looks for libNAME.so.
for file in "$home"/lib64/*.so.*; do
  [ ! -e "$file" ] || [ -e "${file%%.so.*}.so" ] || ln -sfn "${file##*/}" "${file%%.so.*}.so"
done
[ -e "$home/lib" ] || ln -sfn lib64 "$home/lib"
[ -e "$home/targets/x86_64-linux/bin" ] || ln -sfn ../../bin "$home/targets/x86_64-linux/bin"
[ -e "$home/targets/x86_64-linux/include" ] || ln -sfn ../../include "$home/targets/x86_64-linux/include"
[ -e "$home/targets/x86_64-linux/lib" ] || ln -sfn ../../lib64 "$home/targets/x86_64-linux/lib"
[ -e "$home/targets/x86_64-linux/nvvm" ] || ln -sfn ../../nvvm "$home/targets/x86_64-linux/nvvm"
