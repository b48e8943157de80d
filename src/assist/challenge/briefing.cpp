#include "assist/challenge/briefing.h"

#include <array>
#include <cctype>

#include "assist/corpus/corpus.h"
#include "assist/llm/context.h"
#include "base/text.h"
#include "jobs/client/dependencies.h"
#include "jobs/fields.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr int kSearchedPassages = 3;

constexpr std::string_view kRules =
    "You write fast kernels. Each of your answers gives one whole file in one fenced code block, after a few "
    "sentences on the idea. A judge runs the file on secret inputs of several kinds, with varied weights, "
    "compares it with float64, and times it. It rejects narrower arithmetic than the reference's, cached "
    "answers, writes to inputs, reused output buffers, unjoined streams and calls to the reference. Your "
    "file "
    "is kept only if it is right, and faster than the best so far by more than the noise.";

struct FormWords {
  std::string_view mark;  // Any file of the form holds it.
  std::string_view demand;
};

FormWords words_for(Challenge::Form form) {
  return std::array<FormWords, 3>{{
      {"ModelNew",
       "Write a Python file with a class ModelNew that has the same constructor, parameters, buffers and "
       "forward arguments. It must stand alone: do not import the reference."},
      {"custom_kernel",
       "Write a Python file with a function custom_kernel that takes the same arguments. Do not import the "
       "reference."},
      {"__global__",
       "Write a .cu file of device code only, for NVRTC. Declare its launch in `// fusewright` comments, as "
       "the "
       "kernel to beat does."},
  }}[static_cast<int>(form)];
}

std::string_view languages_for(const Challenge& challenge, const Json& evaluation) {
  if (challenge.form == Challenge::Form::kBareCuda) return "";
  return evaluation.at("device") == "cpu"
             ? " There is no GPU, so Triton and CUDA cannot be timed: use C++ through "
               "torch.utils.cpp_extension.load_inline, or PyTorch."
             : " Use Triton, or CUDA through torch.utils.cpp_extension.load_inline.";
}

std::vector<std::string> searched_passages(const Challenge& challenge, const Json& evaluation) {
  std::string query = challenge.goal;
  for (const Json& one : array_field(evaluation, "cases")) {
    const std::string bound =
        field<std::string>(object_field(object_field(one, "benchmark"), "roofline"), "bound", "memory");
    query += fmt::format(" {} bound {} {}", bound, field<std::string>(evaluation, "class", ""),
                         field<std::string>(one, "findings_text", ""));
  }
  std::vector<std::string> passages;
  for (const SearchHit& hit :
       CorpusIndex(SqliteFile::Access::kRead).search(shortened(query, 300), {}, kSearchedPassages))
    passages.push_back(fmt::format("{}: {}\n{}", hit.corpus, hit.source, hit.passage));
  return passages;
}

// Whether `word` stands by itself, rather than within a name or as an attribute, with `then` after it.
bool names(std::string_view code, std::string_view word, std::string_view then) {
  const auto joins = [&](size_t at) {
    return at < code.size() && (std::isalnum(static_cast<unsigned char>(code[at])) != 0 || code[at] == '_');
  };
  for (size_t at = code.find(word); at != std::string_view::npos; at = code.find(word, at + 1)) {
    const size_t end = at + word.size();
    const bool starts = at == 0 || (!joins(at - 1) && code[at - 1] != '.');
    if (starts && !joins(end) && code.substr(end).starts_with(then)) return true;
  }
  return false;
}

// The judge provides these names, since published kernels often leave their imports out.
std::optional<std::string_view> name_without_import(std::string_view source) {
  for (const std::string_view name : {"torch", "nn", "F"}) {
    bool is_used = false, is_bound = false;
    for (const std::string& line : split(source, '\n')) {
      const std::string_view code = trim(std::string_view(line).substr(0, line.find('#')));
      const size_t imported = code.find("import ");
      if (imported == std::string_view::npos) {
        is_used |= names(code, name, ".");
        is_bound |= names(code, name, " =") || names(code, name, "=") || names(code, name, ",");
      } else {
        // `import torch.nn as nn` does not bind `torch`.
        const bool is_renamed =
            name == "torch" && code.find(" as ") != std::string_view::npos && !names(code, name, ",");
        is_bound |= names(code.substr(imported), name, "") && !is_renamed;
      }
    }
    if (is_used && !is_bound) return name;
  }
  return std::nullopt;
}

}  // namespace

ChatRequest opening_request(const Challenge& challenge, const Report& verdict, size_t bytes) {
  std::string text =
      fmt::format("Beat this kernel on {}. {}{}\n", field<std::string>(verdict.data, "device_name"),
                  words_for(challenge.form).demand, languages_for(challenge, verdict.data));
  const auto add = [&](std::string_view title, const std::string& body, size_t tenths) {
    if (!body.empty())
      text += fmt::format("\n<{0}>\n{1}\n</{0}>\n", title, without_middle(body, bytes * tenths / 10));
  };
  add("goal", challenge.goal, 1);
  add("reference", challenge.reference_text, 3);
  add("kernel_to_beat", challenge.kernel_text, challenge.reference_text.empty() ? 7 : 4);
  add("profile_and_roofline", verdict.text + challenge.analysis, 1);
  add("documentation",
      join(challenge.passages.empty() ? searched_passages(challenge, verdict.data) : challenge.passages,
           "\n\n"),
      2);
  return {.system = std::string(kRules), .messages = {{.text = text}}};
}

std::optional<std::string> proposed_source(std::string_view reply, Challenge::Form form) {
  const std::string_view mark = words_for(form).mark;
  std::optional<std::string> chosen;
  std::string block;
  size_t fence = 0, margin = 0;  // The open fence's length, and its indentation.
  for (std::string line : split(reply, '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    const std::string_view bare = trim(line);
    const size_t ticks = std::min(bare.find_first_not_of('`'), bare.size());
    if (fence == 0) {
      if (ticks < 3 || bare.find('`', ticks) != std::string_view::npos) continue;
      fence = ticks;
      margin = line.find('`');
      block.clear();
    } else if (ticks >= fence && ticks == bare.size()) {
      fence = 0;
      if (!chosen || block.find(mark) != std::string::npos || chosen->find(mark) == std::string::npos)
        chosen = block;
    } else {
      block += line.substr(std::min({margin, line.find_first_not_of(' '), line.size()})) + "\n";
    }
  }
  return chosen;
}

std::optional<std::string> what_it_leans_on(std::string_view source, const Challenge& challenge) {
  if (challenge.form == Challenge::Form::kBareCuda) return std::nullopt;
  for (const std::string& module : python_imports(source)) {
    if (challenge.absent_modules.contains(module.substr(0, module.find('.'))) || module.starts_with("round_"))
      return fmt::format("it imports {}, which will not be there where it is used", module);
  }
  if (const auto name = name_without_import(source))
    return fmt::format("it uses {} without importing it", *name);
  return std::nullopt;
}

}  // namespace fusewright
