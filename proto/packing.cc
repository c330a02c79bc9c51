#include "proto/packing.h"

#include <zstd.h>

#include <memory>

namespace stepscope {

std::string PackBytes(absl::string_view plain) {
  constexpr int kLevel = 1;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kLevel);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const size_t room = ZSTD_compressBound(plain.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(room);
  const size_t size = ZSTD_compress2(context.get(), buffer.get(), room, plain.data(), plain.size());
  // With that much room, only a lack of memory makes it fail.
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  return {buffer.get(), size};
}

std::string Pack(const google::protobuf::Message& message) {
  return PackBytes(message.SerializeAsString());
}

std::optional<size_t> UnpackedSize(absl::string_view packed) {
  const uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  return size >= ZSTD_CONTENTSIZE_ERROR ? std::nullopt : std::optional(size);
}

bool Unpack(absl::string_view packed, size_t max_bytes, google::protobuf::Message* message) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const std::optional<size_t> size = UnpackedSize(packed);
  if (!size || *size > max_bytes) return false;
  const auto plain = std::make_unique_for_overwrite<char[]>(*size);
  return ZSTD_decompressDCtx(context.get(), plain.get(), *size, packed.data(), packed.size()) ==
             *size &&
         message->ParseFromArray(plain.get(), static_cast<int>(*size));
}

}  // namespace stepscope
