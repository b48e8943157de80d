#include "pipeline/tracing.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "package/python_syntax.h"

namespace fusewright {
namespace {

// Takes what comes before `separator` off the front of `text`.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const size_t end = std::min(text.find(separator), text.size());
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(end + separator.size(), text.size()));
  return trim(taken);
}

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

bool is_archive(const Path& path) {
  if (!std::filesystem::exists(path)) throw input_error("{} does not exist", path.string());
  return to_lower(path.extension().string()) == ".pt2" || MappedFile(path).bytes().starts_with("PK\3\4");
}

}  // namespace

Json parse_free_sizes(const std::vector<std::string>& texts) {
  Json sizes = Json::array();
  for (const std::string& item : texts.empty() ? texts : split(join(texts, ","), ',')) {
    const Error malformed = input_error(
        "--dynamic cannot read '{}'. Write NAME=MIN..MAX@INPUT:DIM, as in batch=1..64@x:0,mask:0.", item);
    std::string_view rest = item;
    if (item.find('=') != std::string::npos) {
      const std::string name(take_until(rest, "="));
      const auto low = whole_number(take_until(rest, ".."));
      const auto high = whole_number(take_until(rest, "@"));
      if (!python::is_identifier(name) || !low || !high) throw Error(malformed);
      if (*low < 1 || *high <= *low || *high > INT32_MAX)
        throw input_error("--dynamic: {} needs 1 <= MIN < MAX < 2^31", name);
      sizes.push_back({{"name", name}, {"low", *low}, {"high", *high}, {"places", Json::array()}});
    }
    const std::string input(take_until(rest, ":"));
    const auto dimension = whole_number(trim(rest));
    if (sizes.empty() || input.empty() || !dimension) throw Error(malformed);
    sizes.back()["places"].push_back(Json::array({input, *dimension}));
  }
  return sizes;
}

void export_model(PythonHost& host, const Path& model, const Path& archive, const TraceOptions& options) {
  if (is_archive(model))
    throw input_error("{} is already an archive. Give the model's Python file.", model.string());
  host.call("generating.exporting.export_model", {{"path", model},
                                                  {"output", archive},
                                                  {"mode", options.mode.value_or("eval")},
                                                  {"seed", options.seed},
                                                  {"sizes", parse_free_sizes(options.dynamic)}});
}

std::optional<int64_t> eager_peak_bytes(const pt2::Program& program) {
  if (!program.description) return std::nullopt;
  const Json bytes =
      parse_json(*program.description, "the archive's description").value("peak_bytes", Json());
  return bytes.is_number_integer() ? std::optional(bytes.get<int64_t>()) : std::nullopt;
}

ModelSource::ModelSource(Path path, TraceOptions options)
    : path_(std::move(path)), options_(std::move(options)) {
  parse_free_sizes(options_.dynamic);
  if (!is_archive(path_)) return;
  program_ = pt2::read_program(path_);
  if (!options_.dynamic.empty())
    throw input_error("{} is already traced. Give --dynamic to `fusewright export`.", path_.string());
  if (is_foreign()) return;
  const Json described = description();
  if (described.value("version", 0) != kDescriptionVersion) {
    throw input_error("{} was exported by a newer Fusewright. Upgrade, or give the model file.",
                      path_.string());
  }
  if (options_.mode && described.at("mode") != *options_.mode) {
    throw input_error("{} was exported in {} mode, not {}. Export it again with --mode.", path_.string(),
                      described["mode"].get<std::string>(), *options_.mode);
  }
}

Json ModelSource::description() const { return parse_json(*program_->description, path_.string()); }

Json ModelSource::for_host() const {
  if (!is_archive(path_))
    return {{"path", path_}, {"mode", options_.mode.value_or("eval")}, {"seed", options_.seed}};
  return is_foreign() ? Json{{"program", path_}} : description();
}

const pt2::Program& ModelSource::trace(PythonHost& host) {
  const Path archive = scratch_ / "model.pt2";
  if (is_foreign()) {
    host.call("generating.foreign.convert", {{"path", path_}, {"output", archive}, {"weights", weights()}});
  } else if (!program_) {
    export_model(host, path_, archive, options_);
  }
  if (std::filesystem::exists(archive)) program_ = pt2::read_program(archive);
  std::filesystem::remove(archive);
  for (const Json& size : free_sizes()) {
    const auto symbol =
        std::ranges::find(program_->symbols, size.at("symbol").get<std::string>(), &SizeSymbol::name);
    if (symbol != program_->symbols.end()) symbol->name = size.at("name");
  }
  return *program_;
}

Json ModelSource::free_sizes() const { return is_foreign() ? Json::array() : description().at("sizes"); }

Tf32Freedom ModelSource::tf32() const {
  const Json allowed = is_foreign() ? Json() : description().value("tf32", Json());
  return allowed.is_null() ? Tf32Freedom{} : Tf32Freedom{allowed.at("convolutions"), allowed.at("matmuls")};
}

std::vector<int64_t> ModelSource::example_sizes() const {
  constexpr int64_t kUnknownExample = 16;
  std::vector<int64_t> examples;
  for (const SizeSymbol& symbol : program_->symbols) {
    examples.push_back(std::clamp(kUnknownExample, symbol.range.low, symbol.range.high));
    for (const Json& size : free_sizes()) {
      if (size.at("name") == symbol.name) examples.back() = size.at("example");
    }
  }
  return examples;
}

}  // namespace fusewright
