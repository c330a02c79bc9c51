#ifndef STEPSCOPE_BASE_CODE_ORIGIN_H_
#define STEPSCOPE_BASE_CODE_ORIGIN_H_

#include <cstdint>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"

namespace stepscope {

// Whose code a file holds, as far as its path tells.
enum class CodeOrigin : uint8_t {
  kJob,
  kPackage,  // Installed by pip, conda, Nix or a vendor.
  kSystem,   // The distribution's libraries and headers, and Python with its standard library.
};

// Takes a source file, an executable or a library.
inline CodeOrigin OriginOf(absl::string_view path) {
  const auto has = [path](absl::string_view part) { return absl::StrContains(path, part); };
  if (has("/site-packages/") || has("/dist-packages/")) return CodeOrigin::kPackage;
  for (const char* start : {"<frozen ", "[", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"}) {
    if (absl::StartsWith(path, start)) return CodeOrigin::kSystem;
  }
  for (const char* part : {"/lib/python3", "/bin/python", "/lib/libpython3", "/usr/include/",
                           "/include/c++/", "/rustc/"}) {
    if (has(part)) return CodeOrigin::kSystem;
  }
  for (const char* start :
       {"/nix/store/", "/gnu/store/", "/usr/local/lib/", "/usr/local/lib64/", "/usr/local/cuda",
        "/opt/cuda", "/opt/nvidia/", "/opt/rocm", "/opt/intel/"}) {
    if (absl::StartsWith(path, start)) return CodeOrigin::kPackage;
  }
  for (const char* part :
       {"/conda/", "/.conda/", "/miniconda", "/anaconda", "/miniforge", "/mambaforge/",
        "/micromamba/", "/spack/opt/", "/.cargo/registry/", "/go/pkg/mod/"}) {
    if (has(part)) return CodeOrigin::kPackage;
  }
  return CodeOrigin::kJob;
}

// The top-level Python package that a file is installed in, or else an empty string.
inline std::string PackageOf(absl::string_view path) {
  constexpr absl::string_view kFolder = "-packages/";
  const size_t folder = path.rfind(kFolder);
  if (folder == absl::string_view::npos) return "";
  path.remove_prefix(folder + kFolder.size());
  return std::string(path.substr(0, path.find('/')));
}

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_CODE_ORIGIN_H_
