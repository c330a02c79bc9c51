exports_files(["stepscoped.conf"])
