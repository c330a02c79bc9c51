exports_files(["api.md"])
