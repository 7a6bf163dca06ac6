#include <algorithm>
#include <array>
#include <cmath>

#include "connectivity/checks.hpp"
#include "neurocensus/connectivity.hpp"
#include "runtime/random.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {
namespace {

using namespace connectivity;
using Point = std::array<double, 3>;

constexpr double max_length = 1e6;  // One metre.
constexpr double max_scattered = 2e7;

double volume(const Tissue& tissue) { return tissue.size[0] * tissue.size[1] * tissue.size[2]; }

std::int64_t num_scattered(const Tissue& tissue) {
  return std::llround(tissue.density * volume(tissue) * 1e-9);
}

void validate(const Tissue& tissue, double diameter) {
  for (const double side : tissue.size) require_between("side of the tissue", side, 1, max_length);
  require_between("cell diameter", diameter, 0, max_length);
  require_between("number of cells (density times volume)", tissue.density * volume(tissue) * 1e-9,
                  0.5, max_scattered);
}

void validate(const SectioningOptions& options) {
  require_between("cell diameter", options.diameter, 0, max_length);
  require_count("number of runs", options.num_runs);
  require_count("number of runs times section plans",
                options.num_runs * static_cast<std::int64_t>(options.plans.size()));
  for (const SectionPlan& plan : options.plans) {
    require_between("section thickness", plan.thickness, 0.01, max_length);
    require_between("interval between counted sections", static_cast<double>(plan.every), 1, 1e4);
  }
}

/// Cells filed in boxes no smaller than a cell, so that a search for overlaps stays local.
class Packing {
 public:
  Packing(const Tissue& tissue, double diameter)
      : diameter_(diameter), side_(std::max(diameter, 1.0)) {
    // Any side gives the same cells; this one keeps the boxes few enough to stay in cache.
    const auto boxes_along = [&](int axis) { return std::floor(tissue.size[axis] / side_) + 1; };
    const double max_boxes = 4 * static_cast<double>(num_scattered(tissue));
    while (boxes_along(0) * boxes_along(1) * boxes_along(2) > max_boxes) side_ *= 1.25;
    for (int axis = 0; axis < 3; ++axis) {
      shape_[axis] = static_cast<std::int64_t>(boxes_along(axis));
    }
    last_in_box_.assign(shape_[0] * shape_[1] * shape_[2], -1);
  }

  void add_unless_overlapping(const Point& centre) {
    const Box low = box_at(centre, -diameter_);
    const Box high = box_at(centre, diameter_);
    for (auto x = low[0]; x <= high[0]; ++x) {
      for (auto y = low[1]; y <= high[1]; ++y) {
        for (auto z = low[2]; z <= high[2]; ++z) {
          if (overlaps(centre, {x, y, z})) return;
        }
      }
    }
    std::int32_t& last = last_in_box_[index(box_at(centre, 0))];
    previous_in_box_.push_back(last);
    last = static_cast<std::int32_t>(centres_.size());
    centres_.push_back(centre);
  }

  std::vector<Point> take_centres() { return std::move(centres_); }

 private:
  using Box = std::array<std::int64_t, 3>;

  [[nodiscard]] Box box_at(const Point& point, double shift) const {
    Box box{};
    for (int axis = 0; axis < 3; ++axis) {
      const auto position = static_cast<std::int64_t>((point[axis] + shift) / side_);
      box[axis] = std::clamp<std::int64_t>(position, 0, shape_[axis] - 1);
    }
    return box;
  }

  [[nodiscard]] std::int64_t index(const Box& box) const {
    return (box[0] * shape_[1] + box[1]) * shape_[2] + box[2];
  }

  [[nodiscard]] bool overlaps(const Point& centre, const Box& box) const {
    for (auto cell = last_in_box_[index(box)]; cell >= 0; cell = previous_in_box_[cell]) {
      double square = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const double gap = centres_[cell][axis] - centre[axis];
        square += gap * gap;
      }
      if (square < diameter_ * diameter_) return true;
    }
    return false;
  }

  double diameter_;
  double side_;
  Box shape_{};
  std::vector<std::int32_t> last_in_box_;
  std::vector<std::int32_t> previous_in_box_;
  std::vector<Point> centres_;
};

std::vector<Point> scatter(const Tissue& tissue, double diameter, Random& random,
                           const Runner& runner) {
  Packing packing(tissue, diameter);
  for (std::int64_t left = num_scattered(tissue); left > 0; --left) {
    if (left % 4096 == 0) runner.poll();
    Point centre = tissue.size;
    for (double& coordinate : centre) coordinate *= random.uniform();
    packing.add_unless_overlapping(centre);
  }
  return packing.take_centres();
}

/// Rounds towards minus infinity without a call: SSE2 has no instruction for it.
std::int64_t round_down(double value) {
  const auto whole = static_cast<std::int64_t>(value);
  return whole - static_cast<std::int64_t>(static_cast<double>(whole) > value);
}

/// A cell at depth z touches the counted sections that start between z - r - thickness and z + r.
std::int64_t estimate(const std::vector<double>& depths, const SectionPlan& plan, double radius,
                      double phase) {
  const double frequency = 1 / (plan.thickness * static_cast<double>(plan.every));
  std::int64_t profiles = 0;
  for (const double depth : depths) {
    profiles += round_down((depth + radius) * frequency - phase) -
                round_down((depth - radius - plan.thickness) * frequency - phase);
  }
  return profiles * plan.every;
}

/// `depths_of(random, runner)` gives the cells of one run.
template <class Depths>
SectionCounts section(const SectioningOptions& options, const Execution& execution,
                      const Depths& depths_of) {
  validate(options);
  const Runner runner(execution);
  const std::size_t num_plans = options.plans.size();
  SectionCounts counts{std::vector<std::int64_t>(options.num_runs),
                       std::vector<std::int64_t>(options.num_runs * num_plans)};
  runner.for_each(options.num_runs, [&](std::int64_t run, int) {
    Random random(options.seed, run);
    const std::vector<double>& depths = depths_of(random, runner);
    const double phase = random.uniform();
    counts.truth[run] = static_cast<std::int64_t>(depths.size());
    for (std::size_t plan = 0; plan < num_plans; ++plan) {
      runner.poll();
      counts.estimates[run * num_plans + plan] =
          estimate(depths, options.plans[plan], options.diameter / 2, phase);
    }
  });
  return counts;
}

}  // namespace

std::vector<Point> scatter_cells(const Tissue& tissue, double diameter, std::uint64_t seed,
                                 const Execution& execution) {
  validate(tissue, diameter);
  Random random(seed, 0);
  return scatter(tissue, diameter, random, Runner(execution));
}

SectionCounts section_tissue(const Tissue& tissue, const SectioningOptions& options,
                             const Execution& execution) {
  validate(tissue, options.diameter);
  return section(options, execution, [&](Random& random, const Runner& runner) {
    const std::vector<Point> centres = scatter(tissue, options.diameter, random, runner);
    std::vector<double> depths(centres.size());
    std::transform(centres.begin(), centres.end(), depths.begin(),
                   [](const Point& centre) { return centre[2]; });
    return depths;
  });
}

SectionCounts section_cells(const std::vector<double>& depths, const SectioningOptions& options,
                            const Execution& execution) {
  require_count("number of cells", static_cast<std::int64_t>(depths.size()));
  const std::string name = "position of a cell, in micrometres,";
  for (const double depth : depths) require_between(name, depth, -max_length, max_length);
  return section(options, execution,
                 [&](Random&, const Runner&) -> const std::vector<double>& { return depths; });
}

}  // namespace neurocensus
