version: 1
environments:
  native:
    base: 127.0.0.1:37833/base:1
    apt: {sources: [{name: toy, url: "http://127.0.0.1:37833/repo", suite: /, key: toy.asc}]}
    python: {packages: [./native]}
  pure:
    base: 127.0.0.1:37833/base:1
    apt: {sources: [{name: toy, url: "http://127.0.0.1:37833/repo", suite: /, key: toy.asc}]}
    python: {packages: [./pure]}
