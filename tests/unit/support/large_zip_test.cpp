#include <gtest/gtest.h>

#include <fstream>

#include "support/scratch.h"
#include "support/zip.h"

namespace fusewright {
namespace {

// Each pair is a width in bytes and a little-endian number.
std::string fields(std::initializer_list<std::pair<int, uint64_t>> numbers) {
  std::string bytes;
  for (const auto& [width, number] : numbers) {
    for (int each = 0; each < width; ++each) bytes += static_cast<char>(number >> 8 * each);
  }
  return bytes;
}

TEST(Zip, ReadsAnEntryOfFourGibibytes) {
  constexpr uint64_t kSize = uint64_t{1} << 32, kChecksumOfZeros = 0xd202ef8d, kElsewhere = 0xffffffff;
  const std::string common =
      fields({{2, 45}, {8, 0}, {4, kChecksumOfZeros}, {4, kElsewhere}, {4, kElsewhere}, {2, 1}, {2, 20}});
  const std::string name_and_sizes = "w" + fields({{2, 1}, {2, 16}, {8, kSize}, {8, kSize}});
  const std::string header = "PK\3\4" + common + name_and_sizes;
  const std::string directory =
      "PK\1\2" + fields({{2, 45}}) + common + std::string(14, '\0') + name_and_sizes;
  const uint64_t directory_start = header.size() + kSize;

  const ScratchFolder folder;
  std::ofstream file(folder / "large.zip", std::ios::binary);
  (file << header).seekp(static_cast<std::streamoff>(directory_start));  // The zeros take no room on disk.
  file
      << directory << "PK\6\6"
      << fields(
             {{8, 44}, {2, 45}, {2, 45}, {8, 0}, {8, 1}, {8, 1}, {8, directory.size()}, {8, directory_start}})
      << "PK\6\7" << fields({{4, 0}, {8, directory_start + directory.size()}, {4, 1}}) << "PK\5\6"
      << fields({{4, 0}, {2, 1}, {2, 1}, {4, directory.size()}, {4, kElsewhere}, {2, 0}}) << std::flush;
  EXPECT_EQ(ZipArchive(folder / "large.zip").entries().at("w").size(), kSize);
}

}  // namespace
}  // namespace fusewright
