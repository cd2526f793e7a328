version: 1
environments:
  dev:
    base: 127.0.0.1:46349/base:1
    steps:
      - run: make
        fetch:
          - {name: lib, git: http://127.0.0.1:46349/lib.git, ref: v1, dest: /src}
          - {name: a, url: http://127.0.0.1:46349/a.tgz, dest: /a, extract: true}

