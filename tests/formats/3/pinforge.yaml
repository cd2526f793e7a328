version: 1
environments:
  dev:
    base: 127.0.0.1:39537/base:1
    python: {packages: [app, helper], exclude: [other]}

