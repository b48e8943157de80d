#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "judge/suite/summary.h"

namespace fusewright {
namespace {

constexpr double kLeft = 60, kRight = 680, kTop = 50, kBottom = 370;
constexpr int kLeastOctave = -3, kMostOctave = 5, kSteps = 400;

double x_of(double octave) {
  return kLeft + (kRight - kLeft) * (octave - kLeastOctave) / (kMostOctave - kLeastOctave);
}
double y_of(double share) { return kBottom - (kBottom - kTop) * share; }

std::string svg_label(double x, double y, const std::string& text, const char* anchor,
                      const char* colour = "#222") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' fill='{}'>{}</text>\n", x, y, anchor,
                     colour, replace_all(replace_all(text, "&", "&amp;"), "<", "&lt;"));
}

std::string svg_grid() {
  std::string svg;
  for (int octave = kLeastOctave; octave <= kMostOctave; ++octave) {
    svg += fmt::format("<path d='M{} {}V{}' stroke='{}'/>\n", x_of(octave), kTop, kBottom,
                       octave == 0 ? "#777" : "#ddd");
    svg += svg_label(x_of(octave), kBottom + 18, fmt::format("{:g}", std::exp2(octave)), "middle");
  }
  for (int percent = 0; percent <= 100; percent += 25) {
    svg += fmt::format("<path d='M{} {}H{}' stroke='#ddd'/>\n", kLeft, y_of(percent / 100.0), kRight);
    svg += svg_label(kLeft - 8, y_of(percent / 100.0) + 4, fmt::format("{}%", percent), "end");
  }
  return svg + svg_label((kLeft + kRight) / 2, kBottom + 40, "p, the speed-up", "middle");
}

}  // namespace

std::string suite_plot_svg(const Json& report) {
  const Json entries = discriminating(report["problems"]);
  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 720 425' font-family='sans-serif' "
      "font-size='13'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n" +
      svg_grid() +
      svg_label(kLeft, 28,
                fmt::format("Share of {} problems that are right and over p times as fast, on {}",
                            entries.size(), report["device_name"].get<std::string>()),
                "start");
  const struct {
    const char *baseline, *title, *colour;
  } curves[] = {{"eager", "over eager", "#0072b2"},
                {"compile", "over torch.compile", "#d55e00"},
                {"faster", "over the faster of the two", "#222"}};
  double legend_y = kTop;
  for (const auto& curve : curves) {
    std::string points;
    for (int step = 0; step <= kSteps; ++step) {
      const double octave = kLeastOctave + double(kMostOctave - kLeastOctave) * step / kSteps;
      points += fmt::format("{:.1f},{:.1f} ", x_of(octave),
                            y_of(fast_p(entries, curve.baseline, std::exp2(octave))));
    }
    svg += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n", points,
                       curve.colour);
    svg += svg_label(kRight - 8, legend_y += 20, curve.title, "end", curve.colour);
  }
  return svg + "</svg>\n";
}

}  // namespace fusewright
