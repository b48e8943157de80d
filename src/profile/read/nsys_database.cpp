// What `nsys export --type sqlite` writes. Times are nanoseconds, and names are rows of StringIds.
#include "base/error.h"
#include "profile/read/readers.h"
#include "profile/timeline.h"
#include "support/sqlite.h"

namespace fusewright {
namespace {

// Each query starts with the device, the start and the end.
Interval interval_of_row(const SqliteStatement& row) {
  return {static_cast<int>(row.integer(0)), row.number(1) / 1e3, (row.number(2) - row.number(1)) / 1e3};
}

void read_nsys_kernels(const SqliteFile& database, TimelineBuilder& timeline) {
  SqliteStatement row = database.prepare(
      "SELECT deviceId, start, end, value, gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread,"
      " staticSharedMemory + dynamicSharedMemory, localMemoryPerThread"
      " FROM CUPTI_ACTIVITY_KIND_KERNEL LEFT JOIN StringIds ON StringIds.id = demangledName WHERE end >= "
      "start");
  while (row.step()) {
    timeline.add_kernel({.name = std::string(row.text(3)),
                         .grid = checked_shape(row.number(4), row.number(5), row.number(6)),
                         .block = checked_shape(row.number(7), row.number(8), row.number(9)),
                         .registers = static_cast<int>(checked_count(row.number(10), 1e7)),
                         .shared_bytes = checked_count(row.number(11)),
                         .local_bytes = checked_count(row.number(12))},
                        interval_of_row(row));
  }
}

void read_nsys_copies(const SqliteFile& database, TimelineBuilder& timeline) {
  // CUPTI's numbers for kinds of copy; 11 to 13 move managed memory. Memory of kind 0 is pageable.
  static const std::map<int64_t, std::string_view> kKinds{
      {1, "HtoD"}, {2, "DtoH"}, {8, "DtoD"}, {10, "PtoP"}, {11, "HtoD"}, {12, "DtoH"}, {13, "DtoD"}};
  SqliteStatement row = database.prepare(
      "SELECT deviceId, start, end, bytes, copyKind, srcKind = 0 OR dstKind = 0"
      " FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE end >= start");
  while (row.step()) {
    const auto kind = kKinds.find(row.integer(4));
    timeline.add_copy(copy_kind(kind == kKinds.end() ? "" : kind->second), row.integer(5) != 0, row.number(3),
                      interval_of_row(row));
  }
}

void read_nsys_tables(const SqliteFile& database, TimelineBuilder& timeline, Profile& profile) {
  if (database.has_table("CUPTI_ACTIVITY_KIND_KERNEL")) read_nsys_kernels(database, timeline);
  if (database.has_table("CUPTI_ACTIVITY_KIND_MEMCPY")) read_nsys_copies(database, timeline);
  if (database.has_table("CUPTI_ACTIVITY_KIND_MEMSET")) {
    SqliteStatement row = database.prepare(
        "SELECT deviceId, start, end, bytes FROM CUPTI_ACTIVITY_KIND_MEMSET WHERE end >= start");
    while (row.step()) timeline.add_copy("memset", false, row.number(3), interval_of_row(row));
  }
  if (database.has_table("CUPTI_ACTIVITY_KIND_GRAPH_TRACE")) {
    SqliteStatement row = database.prepare(
        "SELECT deviceId, start, end, 'CUDA graph ' || graphId FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE WHERE "
        "end >= start");
    while (row.step()) timeline.add_kernel({.name = std::string(row.text(3))}, interval_of_row(row));
    profile.notes.emplace_back(
        "CUDA graphs were traced whole. To see their kernels, add --cuda-graph-trace=node.");
  }
  if (database.has_column("TARGET_INFO_GPU", "computeMajor")) {
    SqliteStatement row =
        database.prepare("SELECT id, name, 10 * computeMajor + computeMinor, smCount FROM TARGET_INFO_GPU");
    while (row.step()) {
      timeline.describe_device(static_cast<int>(row.integer(0)),
                               {.name = std::string(row.text(1)),
                                .capability = static_cast<int>(checked_count(row.number(2), 999)),
                                .multiprocessors = static_cast<int>(checked_count(row.number(3), 1e7))});
    }
  }
}

}  // namespace

Profile read_nsys_database(const Path& path) {
  Profile profile{.format = "nsys-sqlite"};
  TimelineBuilder timeline;
  try {
    read_nsys_tables(SqliteFile(path, SqliteFile::Access::kRead), timeline, profile);
  } catch (const Error& error) {
    throw input_error(
        "the database is truncated, damaged or of another layout ({}). Export it again:\n"
        "  nsys export --type sqlite REPORT.nsys-rep",
        error.what());
  }
  if (timeline.empty()) {
    throw input_error(
        "the database holds no CUDA kernels or copies. Trace them with:\n"
        "  nsys profile --trace cuda --export sqlite -o REPORT PROGRAM [ARGUMENTS]");
  }
  timeline.finish(profile, Vendor::kNvidia);
  return profile;
}

}  // namespace fusewright
