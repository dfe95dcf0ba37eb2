# A cell is one driver x ICD x library version. `leakmatrix plan` lists them.
python: "3.12"

# For an OpenCL library: [nvidia, pocl-cuda, pocl-pthreads]. pocl-pthreads@6.0 pins PoCL.
icds: [none]

# The first two of those need a GPU, and make one cell for each driver.
# drivers:
#   "580": {runs-on: [self-hosted, gpu, nvidia-580]}

libraries:
  markupsafe: # put your library here
    versions: [2.1.5, 3.0.2] # or latest, git+URL@REF, a wheel, or . for this working tree
    scenarios: [scenarios] # files or folders

# A known leak stays in the table, but fails the run only if it outgrows its budget for a step.
# known-leaks:
#   - {scenario: escape, version: "<3", link: "https://example.org/issue", up-to: {heap: 1 KiB}}
