version: 1
environments:
  dev:
    base: 127.0.0.1:35105/alma:1
    rpm: {sources: [{name: toy, url: http://127.0.0.1:35105/yum, key: rpm.asc}], manifests: [rpms.txt]}

