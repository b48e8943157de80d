#include <gtest/gtest.h>

#include "base/error.h"
#include "base/text.h"
#include "judge/read/launch_form.h"
#include "judge/read/task_file.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

Json cases_read_from(const std::string& text) {
  const ScratchFolder folder;
  write_file(folder / "cases.json", text);
  Json cases = read_test_cases(folder / "cases.json");
  for (Json& one : cases) one.erase("place");
  return cases;
}

std::string refusal_of(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    return error.fault() == Fault::kInput ? error.what() : "not an input error";
  }
  return "accepted";
}

TEST(TestCases, ReadTheSameHoweverTheyWereSaved) {
  const std::string clean =
      "{\"test_cases\": [{\"name\": \"small\",\n\"inputs\": {\"x\": {\"shape\": [32, 8], \"dtype\": "
      "\"float16\"}},\n"
      "\"rtol\": 1e-3, \"atol\": 0}]}\n";
  const Json expected = cases_read_from(clean);
  EXPECT_EQ(dump_json(expected), R"([{"name":"small","inputs":[{"shape":[32,8],"dtype":"float16"}],)"
                                 R"("tolerance":{"rtol":0.001,"atol":0.0}}])");
  std::string wide = "\xff\xfe";
  for (const char c : clean) wide += {c, '\0'};
  for (const std::string& saved :
       {"\xef\xbb\xbf" + replace_all(clean, "\n", "\r\n"), wide, "// Mine.\n" + clean,
        replace_all(clean, "float16", "fp16"), replace_all(clean, "float16", "Half"),
        replace_all(clean, "float16", "torch.float16"), replace_all(clean, "[32, 8]", "[\"32\", 8.0]"),
        replace_all(clean, "1e-3", "\" 1e-3\"")}) {
    EXPECT_EQ(cases_read_from(saved), expected) << saved;
  }
}

TEST(TestCases, AFlatCaseHoldsTheArgumentsOfGenerateInput) {
  EXPECT_EQ(dump_json(cases_read_from(R"([{"size": "12", "kind": "dense"}])")),
            R"([{"name":"size=12 kind=dense","arguments":{"size":12,"kind":"dense"}}])");
}

TEST(TestCases, AFaultIsNamedWithItsPlace) {
  const std::pair<const char*, const char*> faults[] = {
      {R"({"cases": []})", "unknown key 'cases'"},
      {R"([])", "at least one case"},
      {R"([{"inputs": {"x": {"shape": [1]}}, "rtoll": 1}])", "[0]: unknown key 'rtoll'"},
      {R"({"test_cases": [{"inputs": {"x": {"shap": [1]}}}]})", "test_cases[0].inputs.x: unknown key 'shap'"},
      {R"([{"inputs": {"x": {"shape": [4, -1]}}}])", "inputs.x.shape[1] must be a whole number"},
      {R"([{"inputs": {"x": {"shape": [2.5]}}}])", "inputs.x.shape[0] must be a whole number"},
      {R"([{"inputs": {"x": {"shape": [1e9, 1e9]}}}])", "more than 1 TiB"},
      {R"([{"inputs": {"x": {"shape": [1], "dtype": "float17"}}}])", "inputs.x.dtype: \"float17\" is not"},
      {R"([{"inputs": {"x": {"shape": [1]}, "x": {"shape": [2]}}}])", "\"x\" appears twice"},
      {R"([{"size": 1, "atol": "tight"}])", "[0].atol must be a number"},
      {"[{\"size\": 1,\n}]", "line 2"}};
  for (const auto& fault : faults) {
    const std::string refusal = refusal_of([&] { cases_read_from(fault.first); });
    EXPECT_NE(refusal.find(fault.second), std::string::npos) << refusal;
  }
}

TEST(TaskFile, GivesModulesAndCases) {
  const ScratchFolder folder;
  write_file(folder / "utils.py", "");
  write_file(folder / "a/task.yml",
             "\xef\xbb\xbf"
             "files:\r\n  - {name: utils.py, source: ../utils.py}\r\ndescription: |\r\n  a: b\r\n"
             "tests:\r\n  - {\"n\": 3, \"nomask\": True}\r\n  - n: 4\r\n");
  const TaskFile task = read_task_file(folder / "a/task.yml");
  EXPECT_TRUE(std::filesystem::equivalent(task.modules.at("utils"), folder / "utils.py"));
  ASSERT_EQ(task.tests.size(), 2U);
  EXPECT_EQ(dump_json(task.tests[0].arguments), R"({"n":3,"nomask":true})");

  write_file(folder / "a/task.yml", "tests:\n  - {n: 3\n");
  EXPECT_NE(refusal_of([&] { read_task_file(folder / "a/task.yml"); }).find("task.yml:3:1"),
            std::string::npos);
}

TEST(LaunchForm, ComesFromComments) {
  const std::string form =
      "// fusewright entry: a::b<4>\r\n//fusewright arguments: inputs[0][1:]\n// fusewright grid: 1, 2\n";
  EXPECT_EQ(read_launch_form(form + "// fusewright block: 32", "k.cu").at("entry"), "a::b<4>");
  EXPECT_NE(refusal_of([&] { read_launch_form(form, "k.cu"); }).find("its 'block'"), std::string::npos);
  EXPECT_NE(refusal_of([&] { read_launch_form(form + "// fusewright blok: 1", "k.cu"); }).find("k.cu:4"),
            std::string::npos);
}

}  // namespace
}  // namespace fusewright
