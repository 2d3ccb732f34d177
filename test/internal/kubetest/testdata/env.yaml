injection: {targets: [env]}
