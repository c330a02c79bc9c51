# shellcheck shell=bash
# What deb.sh and bundle.sh share.

# Boost is compiled in too, but its licence asks for no notice with a binary.
# shellcheck disable=SC2034  # It is for the scripts that read this one.
compiled_in=(/usr/lib/x86_64-linux-gnu/lib{capstone,iberty}.a)

# libraries_of PROGRAM...: the path of each library that they load, the loader included.
libraries_of() {
  env -u LD_PRELOAD -u LD_LIBRARY_PATH ldd "$@" | sed -nE 's/^\t(.* => )?(\/.*) \(0x.*/\2/p' | sort -u
}

# packages_of FILE...: the Debian packages that they belong to. dpkg may know /usr/lib as /lib.
packages_of() {
  local files
  mapfile -t files < <(realpath "$@")
  { dpkg-query --search "${files[@]}" "${files[@]#/usr}" 2>/dev/null || true; } | sed -n '/^diversion/!s/: .*//p' | sort -u
}

# copy_licences FOLDER LIBRARY...: each package's copyright file, and where its source is.
copy_licences() {
  local folder=$1 package packages
  mapfile -t packages < <(packages_of "${@:2}")
  mkdir -p "$folder"
  for package in "${packages[@]%:*}"; do
    # Slim images leave out /usr/share/doc, but keep this file.
    install -m 644 "/usr/share/doc/$package/copyright" "$folder/$package.txt"
  done
  {
    echo "These libraries are unchanged from Debian. Get a source with: apt-get source NAME=VERSION"
    # shellcheck disable=SC2016  # The format is dpkg's.
    dpkg-query --show --showformat='${source:Package}=${source:Version}\n' "${packages[@]}" | sort -u
  } >"$folder/SOURCES.txt"
}
