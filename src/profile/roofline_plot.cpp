#include "profile/roofline_plot.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace fusewright {
namespace {

constexpr double kPlotLeft = 110, kPlotRight = 770, kPlotTop = 50, kPlotBottom = 440;

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_markup = c == '<' || c == '>' || c == '&';
    escaped += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c >= 0 && c < ' ' ? ' ' : c);
  }
  return escaped;
}

// Whole powers of ten that hold every value, laid over a range of pixels.
struct LogAxis {
  int first, last;
  double from, to;

  LogAxis(const std::vector<double>& values, double from, double to)
      : first(static_cast<int>(std::floor(std::log10(std::ranges::min(values)) - 0.1))),
        last(static_cast<int>(std::ceil(std::log10(std::ranges::max(values)) + 0.1))),
        from(from),
        to(to) {}

  double at(double value) const {
    return from + (to - from) * std::clamp((std::log10(value) - first) / (last - first), 0.0, 1.0);
  }
};

double plotted_rate(const Roofline& roofline) {
  return roofline.work.flops / roofline.time_us.value_or(roofline.floor_us()) * 1e6;
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor,
                     xml_text(text));
}

std::string grid_lines(const LogAxis& x, const LogAxis& y) {
  std::string svg;
  for (int power = x.first; power <= x.last; ++power) {
    const double value = std::pow(10.0, power);
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#ddd'/>\n", x.at(value), kPlotTop, kPlotBottom);
    svg += text_at(x.at(value), kPlotBottom + 18, "middle", fmt::format("{:g}", value));
  }
  for (int power = y.first; power <= y.last; ++power) {
    const double value = std::pow(10.0, power);
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", kPlotLeft, y.at(value), kPlotRight);
    svg += text_at(kPlotLeft - 8, y.at(value) + 4, "end", format_flops(value) + "/s");
  }
  return svg + text_at((kPlotLeft + kPlotRight) / 2, kPlotBottom + 42, "middle", "FLOPs per byte");
}

std::string point_mark(const PlotPoint& point, const LogAxis& x, const LogAxis& y,
                       std::vector<std::pair<double, double>>& labels) {
  const Roofline& roofline = point.roofline;
  const double left = x.at(roofline.intensity().value_or(INFINITY));
  const double top = y.at(plotted_rate(roofline));
  const std::string_view colour = roofline.share().value_or(0) > 1 ? "#c62828" : "#e07b00";
  const std::string label =
      roofline.share() ? point.label + ", " + format_share(*roofline.share()) : point.label;
  std::string svg = fmt::format(
      "<circle cx='{:.1f}' cy='{:.1f}' r='5' stroke='{}' stroke-width='2' "
      "fill='{}'><title>{}</title></circle>\n",
      left, top, colour, roofline.time_us ? colour : "white", xml_text(label));
  const bool near_edge = left > kPlotRight - 150;
  const auto is_near = [&](const auto& label_at) {
    return std::abs(label_at.first - left) < 150 && std::abs(label_at.second - top) < 13;
  };
  if (std::ranges::any_of(labels, is_near)) return svg;  // It keeps its tooltip.
  labels.emplace_back(left, top);
  svg += text_at(left + (near_edge ? -9 : 9), top + 16, near_edge ? "end" : "start", label);
  return svg;
}

}  // namespace

std::string roofline_svg(const Peaks& peaks, const std::vector<PlotPoint>& points) {
  std::map<double, std::string> roofs;  // Kinds with equal rates share a line.
  for (const auto& [math, rate] : peaks.flops_per_second) {
    const auto uses = [&, kind = math](const PlotPoint& point) { return point.roofline.work.math == kind; };
    if (!points.empty() && math != Math::kF32 && std::ranges::none_of(points, uses)) continue;
    roofs[rate] += fmt::format("{}{}", roofs[rate].empty() ? "" : ", ", name_of(math));
  }
  std::vector<double> intensities{1}, rates{peaks.bytes_per_second};
  for (const auto& roof : roofs) {
    intensities.push_back(3 * roof.first / peaks.bytes_per_second);
    rates.push_back(roof.first);
  }
  for (const PlotPoint& point : points) {
    if (point.roofline.work.flops <= 0) continue;  // A pure copy is drawn in the corner.
    intensities.push_back(point.roofline.intensity().value_or(1));
    rates.push_back(plotted_rate(point.roofline));
  }
  const LogAxis x(intensities, kPlotLeft, kPlotRight);
  const double least_intensity = std::pow(10.0, x.first);
  rates.push_back(least_intensity * peaks.bytes_per_second);
  const LogAxis y(rates, kPlotBottom, kPlotTop);

  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 800 500' font-family='sans-serif' "
      "font-size='12'>\n"
      "<rect width='800' height='500' fill='white'/>\n";
  svg +=
      text_at(kPlotLeft, 30, "start",
              fmt::format("Roofline of {}: memory {}", peaks.name, format_bandwidth(peaks.bytes_per_second)));
  svg += grid_lines(x, y);
  for (const auto& [rate, names] : roofs) {
    svg +=
        fmt::format("<path d='M{} {:.1f}L{:.1f} {:.1f}H{}' fill='none' stroke='#1f5fa8' stroke-width='2'/>\n",
                    kPlotLeft, y.at(least_intensity * peaks.bytes_per_second),
                    x.at(rate / peaks.bytes_per_second), y.at(rate), kPlotRight);
    svg += text_at(kPlotRight - 4, y.at(rate) - 5, "end", fmt::format("{}: {}/s", names, format_flops(rate)));
  }
  std::vector<std::pair<double, double>> labels;
  for (const PlotPoint& point : points) {
    if (point.roofline.floor_us() > 0) svg += point_mark(point, x, y, labels);
  }
  return svg + "</svg>\n";
}

}  // namespace fusewright
