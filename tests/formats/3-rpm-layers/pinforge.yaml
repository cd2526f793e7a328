version: 1
environments:
  dev:
    base: 127.0.0.1:46329/alma:1
    rpm: {manifests: [rpms.txt], packages: [full, small-]}

