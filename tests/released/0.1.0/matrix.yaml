python: "3.12"
icds: [none]
libraries:
  markupsafe:
    versions: [3.0.2]
    scenarios: [scenarios]
known-leaks:
  - {scenario: keeps, link: "https://example.org/1", up-to: {heap: 2 KiB}}
