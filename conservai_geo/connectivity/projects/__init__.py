"""The project files of Circuitscape and Omniscape, and the files that those programs write."""
