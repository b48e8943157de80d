#include "jobs/client/packing.h"

#include <gtest/gtest.h>

#include <set>

#include "jobs/client/dependencies.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

using Names = std::vector<std::string>;

TEST(PythonImports, AreFoundInEveryForm) {
  EXPECT_EQ(python_imports("\xEF\xBB\xBFimport a.b as c, d; import e\r\nif x: import f\rimport \\\n g"),
            (Names{"a.b", "d", "e", "f", "g"}));
  EXPECT_EQ(python_imports("from ..a import (b as c,  # it's fine\n d)\nfrom . import e\nfrom f import *"),
            (Names{"..a", "..a.b", "..a.d", ".", ".e", "f"}));
  EXPECT_EQ(python_imports("'''\nimport a\n'''\n# import b\ns = 'x\\'; import c'\nraise x from y"), Names{});
}

// A length-delimited protobuf field of under 128 bytes.
std::string proto_field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

std::string onnx_with_external(const std::string& location) {
  const std::string tensor = "\x08\x03" + proto_field(13, proto_field(1, "offset") + proto_field(2, "0")) +
                             proto_field(13, proto_field(1, "location") + proto_field(2, location));
  return "\x08\x0a" + proto_field(7, proto_field(5, tensor));
}

class Packing : public testing::Test {
 protected:
  Packing() { std::filesystem::current_path(folder.path()); }
  ~Packing() override { std::filesystem::current_path(before); }

  std::set<std::string> sent(const Json& options, const Names& includes = {}) {
    job = pack_job(command, options, includes);
    std::set<std::string> names;
    for (const JobFile& file : job.spec.files)
      names.insert(Path(file.path).lexically_relative(job.spec.folder));
    return names;
  }

  const Path before = std::filesystem::current_path();
  const ScratchFolder folder;
  const Command command{.name = "work",
                        .options = {{.name = "model", .kind = OptionKind::kInputPath},
                                    {.name = "tuning", .kind = OptionKind::kUpdatedPath},
                                    {.name = "output", .kind = OptionKind::kOutputPath},
                                    {.name = "words", .positional = true, .repeated = true}}};
  PackedJob job;
};

TEST_F(Packing, AModelBringsWhatItImportsAndNothingElse) {
  write_file("net/model.py",
             "import torch, common\nfrom blocks.conv import Conv\nload('k.cu'); open('secrets.env')");
  write_file("net/blocks/conv.py", "from . import norm\nfrom ..sizes import N\nimport model");
  write_file("net/k.cu", "#include \"inc/tile.cuh\"");
  for (const char* name : {"common.py", "net/sizes.py", "net/blocks/__init__.py", "net/blocks/norm.py",
                           "net/inc/tile.cuh", "net/blocks/unused.py", "net/other.py", "net/secrets.env"}) {
    write_file(name, "");
  }
  EXPECT_EQ(
      sent({{"model", "net/model.py"}}),
      (std::set<std::string>{"common.py", "net/model.py", "net/sizes.py", "net/blocks/__init__.py",
                             "net/blocks/conv.py", "net/blocks/norm.py", "net/k.cu", "net/inc/tile.cuh"}));
}

TEST_F(Packing, OnnxBringsItsExternalDataFromItsOwnFolderOnly) {
  write_file("m/a.onnx", onnx_with_external("data/w.bin"));
  write_file("m/data/w.bin", "weights");
  EXPECT_EQ(sent({{"model", "m/a.onnx"}}), (std::set<std::string>{"m/a.onnx", "m/data/w.bin"}));
  write_file("private", "");
  write_file("m/a.onnx", onnx_with_external("data/../../private"));
  EXPECT_THROW(sent({{"model", "m/a.onnx"}}), Error);

  const std::string whole = onnx_with_external("w");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_EQ(onnx_external_files(whole.substr(0, size)), Names{});
}

TEST_F(Packing, PathsTravelByTheirKind) {
  for (const char* name : {"out/module.py", "old.json", "data/a.npz", "data/__pycache__/x.pyc", "bench.py"})
    write_file(name, "");
  std::filesystem::create_directory_symlink(".", "data/again");
  EXPECT_EQ(sent({{"tuning", "new.json"}, {"output", "out/module.py"}}), std::set<std::string>{});
  EXPECT_EQ(job.spec.outputs, (Names{job.spec.folder + "/new.json", job.spec.folder + "/out/module.py"}));
  EXPECT_EQ(sent({{"tuning", "old.json"}}, {"data/"}), (std::set<std::string>{"old.json", "data/a.npz"}));

  std::filesystem::create_directory("none");
  sent({{"model", "none/"}});
  EXPECT_EQ(job.spec.empty_folders, Names{job.spec.folder + "/none"});

  const std::string script = std::filesystem::absolute("bench.py");
  EXPECT_EQ(sent({{"words", {"/bin/sh", script, "-v"}}}), std::set<std::string>{"bench.py"});
  EXPECT_EQ(job.spec.options["words"], Json({"/bin/sh", "bench.py", "-v"}));

  EXPECT_THROW(sent({{"model", "missing.py"}}), Error);
  EXPECT_THROW(sent({{"output", "bench.py/module.py"}}), Error);
}

}  // namespace
}  // namespace fusewright
