#include "base/http_post.h"

#include <curl/curl.h>
#include <unistd.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "base/version.h"

namespace stepscope {
namespace {

constexpr size_t kMaxKeptBytes = 4 << 20;
// The bundled libcurl knows only Debian's path, which Ubuntu shares.
constexpr char kRedHatAuthorities[] = "/etc/pki/tls/certs/ca-bundle.crt";

size_t KeepBody(char* data, size_t /*one*/, size_t size, void* body) {
  auto& kept = *static_cast<std::string*>(body);
  if (kept.size() < kMaxKeptBytes) kept.append(data, size);
  return size;
}

}  // namespace

absl::StatusOr<HttpPost::Reply> HttpPost::Send(absl::string_view body) const {
  // With an empty Expect, a large body is sent without asking first.
  curl_slist* lines = curl_slist_append(nullptr, "Expect:");
  for (const auto& [name, value] : headers)
    lines = curl_slist_append(lines, absl::StrCat(name, ": ", value).c_str());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> owned_lines(
      lines, curl_slist_free_all);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                 curl_easy_cleanup);
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(curl.get(), option, value);
  };
  Reply reply;
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_PROXY, "");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_TIMEOUT_MS, timeout_ms);
  set(CURLOPT_USERAGENT, absl::StrCat("stepscope/", kVersion).c_str());
  set(CURLOPT_HTTPHEADER, lines);
  set(CURLOPT_POSTFIELDS, body.empty() ? "" : body.data());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  set(CURLOPT_WRITEFUNCTION, KeepBody);
  set(CURLOPT_WRITEDATA, &reply.body);
  if (!ca_file.empty()) {
    set(CURLOPT_CAINFO, ca_file.c_str());
    set(CURLOPT_CAPATH, nullptr);
  } else if (access(kRedHatAuthorities, R_OK) == 0) {
    set(CURLOPT_CAINFO, kRedHatAuthorities);
  }
  if (const CURLcode result = curl_easy_perform(curl.get()); result != CURLE_OK)
    return absl::UnavailableError(curl_easy_strerror(result));
  int64_t status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &reply.retry_after_seconds);
  reply.status = static_cast<int>(status);
  return reply;
}

std::string PercentDecoded(absl::string_view text) {
  if (text.empty()) return "";
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  return {plain.get(), static_cast<size_t>(size)};
}

}  // namespace stepscope
