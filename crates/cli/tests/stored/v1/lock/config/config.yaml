base: {git: 'file:///srv/policy.git', ref: main, path: shared}
