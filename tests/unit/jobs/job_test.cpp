#include "jobs/job.h"

#include <gtest/gtest.h>

#include "jobs/client/remote_job.h"
#include "jobs/run/runner.h"
#include "jobs/run/tree.h"
#include "jobs/store/database.h"
#include "jobs/store/wakeups.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

TEST(Needs, MatchWholeWordsOfAGpuName) {
  const WorkerInfo a100{"w", "NVIDIA A100-SXM4-80GB", "sm_80", {{"rack", "a"}, {"row", "1"}}};
  for (const char* name : {"A100", "a100 sxm4", "NVIDIA A100-SXM4-80GB"})
    EXPECT_TRUE(Needs{name}.met_by(a100)) << name;
  for (const char* name : {"A10", "100", "A100 PCIe"}) EXPECT_FALSE(Needs{name}.met_by(a100)) << name;
  EXPECT_TRUE((Needs{"", "sm_80", {{"row", "1"}}}.met_by(a100)));
  EXPECT_FALSE((Needs{"", "sm_8"}.met_by(a100)));
  EXPECT_FALSE((Needs{"", "", {{"row", "2"}}}.met_by(a100)));
}

TEST(JobPaths, StayInTheTree) {
  EXPECT_EQ(path_in_tree("home/me", "../you/./x/"), "home/you/x");
  EXPECT_EQ(path_in_tree("home/me", "/tmp/x"), "tmp/x");
  EXPECT_THROW(path_in_tree("home/me", "../../../x"), Error);
  EXPECT_THROW(path_in_tree("home/me", "/../x"), Error);
}

TEST(JobPaths, OnlyDeclaredOutputsComeBack) {
  const std::vector<std::string> outputs = {"a/out", "b/engine-{arch}-{precision}.tgz"};
  for (const char* path : {"a/out", "a/out/deep/x", "a/out.ncu-rep", "b/engine-sm_90-fp16.tgz"}) {
    EXPECT_TRUE(is_declared_output(path, outputs)) << path;
  }
  for (const char* path : {"a", "a/outer", "a/out.py", "a/.bashrc", "b/engine-x/y-z.tgz",
                           "b/my-engine-a-b.tgz", "b/engine-a.tgz"}) {
    EXPECT_FALSE(is_declared_output(path, outputs)) << path;
  }
}

TEST(JobPaths, AClientWritesNothingThatItDidNotAskFor) {
  const ScratchFolder folder;
  const std::string here = folder.path().relative_path();
  const Json record = {{"result", {{"outputs", files_to_json({{here + "/other", std::string(64, 'a')}})}}}};
  Progress quiet;
  int connections = 0;
  ApiClient client({.url = "http://localhost"}, quiet, [&]() -> std::unique_ptr<Stream> {
    ++connections;
    throw NetworkError("none");
  });
  EXPECT_THROW(fetch_outputs(client, record, {here + "/asked"}, quiet), Error);
  EXPECT_EQ(connections, 0);
}

TEST(JobTree, OutputsAreNewOrChangedFilesAndNeverLinks) {
  const ScratchFolder folder;
  const FileStore store(folder / "store");
  const std::string old = store.add([](const ByteSink& sink) { sink("old"); });
  const JobSpec job{.files = {{"out/same", old}, {"out/changed", old}}, .outputs = {"out"}};
  std::filesystem::create_directory(folder / "tree");
  place_files(store, job.files, folder / "tree");
  for (const char* name : {"tree/out/changed", "tree/undeclared", "private/token"})
    write_file(folder / name, "new");
  std::filesystem::create_symlink(folder / "private/token", folder / "tree/out/link");
  std::filesystem::create_directory_symlink(folder / "private", folder / "tree/out/folder");

  const std::vector<JobFile> outputs = collect_outputs(job, folder / "tree", store);
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].path, "out/changed");
  EXPECT_EQ(read_file(store.path_of(outputs[0].sha256)), "new");
}

TEST(JobOutput, IsNotCutWithinACharacter) {
  std::string text = "a\xE2\x98";
  EXPECT_EQ(take_whole_characters(text), "a");
  EXPECT_EQ(take_whole_characters(text += "\x83"), "\xE2\x98\x83");
  EXPECT_EQ(text, "");
}

TEST(Migrations, KeepDataAndRollBackAFailedStep) {
  const ScratchFolder folder;
  const std::unique_ptr<Database> database = open_sqlite(folder / "store");
  const Migration first = {"CREATE TABLE t (a BIGINT)", "INSERT INTO t VALUES (1)"};
  const std::string widen = "ALTER TABLE t ADD COLUMN b BIGINT DEFAULT 2";
  migrate(*database, {first});
  EXPECT_THROW(migrate(*database, {first, {widen, "not SQL"}}), Error);
  migrate(*database, {first, {widen}});
  EXPECT_EQ(database->run("SELECT a, b FROM t"), (std::vector<SqlRow>{{"1", "2"}}));
  EXPECT_THROW(migrate(*database, {first}), Error);
}

TEST(Wakeups, OneWaiterIsWokenAndHandsOnWhatItDidNotUse) {
  Wakeups wakeups;
  const auto any = [](const std::string&) { return true; };
  Wakeups::Waiter unwilling(wakeups, [](const std::string&) { return false; });
  auto first = std::make_unique<Wakeups::Waiter>(wakeups, any);
  Wakeups::Waiter second(wakeups, any);
  wakeups.wake_one("job");
  EXPECT_FALSE(second.wait(Seconds(0)));
  first.reset();
  EXPECT_TRUE(second.wait(Seconds(0)));
  EXPECT_FALSE(unwilling.wait(Seconds(0)));
}

}  // namespace
}  // namespace fusewright
