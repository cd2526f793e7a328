# A library that is compiled from its locked source, with a patch and with no network.
version: 1
environments:
  dev:
    base: {bootstrap: debian/bookworm}
    apt: {packages: [cmake, g++, make]}
    compiler-cache: ccache
    steps:
      - run: |
          cmake -S /src/fmt -B /src/fmt/build -DFMT_TEST=OFF -DFMT_DOC=OFF
          cmake --build /src/fmt/build --parallel --target install
          cp /src/fmt/include/fmt/our-build.h /usr/local/include/fmt/
        fetch:
          - name: fmt
            url: http://ftp.debian.org/debian/pool/main/f/fmtlib/fmtlib_9.1.0+ds1.orig.tar.gz
            dest: /src/fmt
            extract: true
            strip: 1
            patches: [our-build.patch]
    tests:
      - name: a program links to the patched library
        run: |
          printf '#include <fmt/core.h>\n#include <fmt/our-build.h>\nint main() { fmt::print("{}", OUR_BUILD); }' >a.cc
          g++ a.cc -lfmt && ./a.out
        stdout: patched
