#include "search/parts.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "search/tuning.hpp"
#include "separation/valley.hpp"

namespace neurocensus {

Parts::Parts(const Axes& axes, const Graph& graph, const Labels& labels, const Runner& runner)
    : axes_(&axes), kernels_(kernels::select<kernels::Points>(runner.instruction_set())) {
  auto members = members_of<std::int32_t>(labels);
  parts_.resize(members.size());
  const Graph coarse = graph.between(labels);
  runner.for_each(length(parts_), [&](std::int64_t p, int) {
    Part& part = parts_[p];
    part.cells = std::move(members[p]);
    part.roots.resize(axes.rows.num_genes);
    part.squares.resize(axes.rows.num_genes);
    for (const std::int32_t cell : part.cells) {
      part.scatter.add(axes.points[cell], kernels_);
      const Row row = axes.rows.row(cell);
      for (std::int64_t i = 0; i < row.size; ++i) {
        part.roots[row.genes[i]] += row.values[i];
        part.squares[row.genes[i]] += row.values[i] * row.values[i];
      }
    }
    part.links.resize(parts_.size());
    for (auto e = coarse.offsets[p]; e < coarse.offsets[p + 1]; ++e) {
      part.links[coarse.edges[e].to] = coarse.edges[e].weight;
    }
  });
}

std::int32_t Parts::merge_unless(std::int64_t min_cells,
                                 const std::function<bool(const Contrast&)>& distinct) {
  // For each pair, the sum of their sizes when they were last found distinct.
  std::map<std::pair<std::int32_t, std::int32_t>, std::size_t> kept;
  while (true) {
    std::vector<double> degrees;
    for (const Part& part : parts_) {
      degrees.push_back(std::accumulate(part.links.begin(), part.links.end(), 1e-9));
    }
    std::vector<std::tuple<double, std::int32_t, std::int32_t>> pairs;
    for (std::int32_t j = 0; j < length(parts_); ++j) {
      for (std::int32_t i = 0; i < j; ++i) {
        if (parts_[i].cells.empty() || parts_[j].cells.empty()) continue;
        pairs.emplace_back(-parts_[i].links[j] / (degrees[i] * degrees[j]), i, j);
      }
    }
    std::sort(pairs.begin(), pairs.end());
    const auto merging = std::find_if(pairs.begin(), pairs.end(), [&](const auto& pair) {
      const auto [closeness, i, j] = pair;
      const std::size_t first = parts_[i].cells.size();
      const std::size_t second = parts_[j].cells.size();
      if (static_cast<std::int64_t>(std::min(first, second)) < min_cells) return true;
      if (std::exchange(kept[{i, j}], first + second) == first + second) return false;
      // Without an edge between them, markers alone settle it, and quickly.
      if (closeness == 0 && distinct({false, markers(i, j).times(1 / (1 + flattery(i, j)))})) {
        return false;
      }
      return !distinct(contrast(i, j));
    });
    if (merging == pairs.end()) break;
    merge(std::get<1>(*merging), std::get<2>(*merging));
  }
  parts_.erase(std::remove_if(parts_.begin(), parts_.end(),
                              [](const Part& part) { return part.cells.empty(); }),
               parts_.end());
  return static_cast<std::int32_t>(parts_.size());
}

Labels Parts::labels() const {
  Labels result(axes_->points.size());
  for (std::int32_t p = 0; p < length(parts_); ++p) {
    for (const std::int32_t cell : parts_[p].cells) result[cell] = p;
  }
  return result;
}

void Parts::merge(std::int32_t kept, std::int32_t gone) {
  Part& other = parts_[gone];
  Part& part = parts_[kept];
  part.cells.insert(part.cells.end(), other.cells.begin(), other.cells.end());
  part.scatter.add(other.scatter);
  for (std::size_t g = 0; g < part.roots.size(); ++g) {
    part.roots[g] += other.roots[g];
    part.squares[g] += other.squares[g];
  }
  for (std::size_t p = 0; p < parts_.size(); ++p) part.links[p] += std::exchange(other.links[p], 0);
  other.cells.clear();
  for (Part& each : parts_) each.links[kept] += std::exchange(each.links[gone], 0);
}

Markers Parts::markers(std::int32_t first, std::int32_t second) const {
  const Part& a = parts_[first];
  const Part& b = parts_[second];
  const float per_a = 1 / a.scatter.cells;
  const float per_b = 1 / b.scatter.cells;
  const float slack = tuning.marker_errors * std::sqrt(per_a + per_b);
  const auto floor = static_cast<float>(tuning.graded_contrast);
  std::vector<float> graded(a.roots.size());
  std::vector<float> on_off(graded.size());
  float squares = 0;
  std::pair<float, float> top(0, 0);
  for (std::size_t g = 0; g < graded.size(); ++g) {
    const float root_a = a.roots[g] * per_a;
    const float root_b = b.roots[g] * per_b;
    const float mean_a = a.squares[g] * per_a;
    const float mean_b = b.squares[g] * per_b;
    const float variance = std::max(mean_a - root_a * root_a + mean_b - root_b * root_b, 0.0F) / 2;
    const float effect =
        std::max(std::abs(root_a - root_b) / std::sqrt(variance + 0.02F) - slack, 0.0F);
    const float contrast = std::abs(mean_a - mean_b) / (mean_a + mean_b + per_a + per_b);
    squares += effect * effect;
    top = std::max(top, {effect, std::max(mean_a, mean_b)});
    graded[g] = effect * contrast * contrast;
    on_off[g] = effect * std::max(contrast - floor, 0.0F) / (1 - floor);
  }
  // Any gene of a few counts is missed in some cells, which is no ground to part them.
  if (top.first * top.first > tuning.lone_share * squares && top.second < tuning.lone_counts) {
    return {0, 0, true};
  }
  const auto norm = [&](const std::vector<float>& terms) {
    return std::sqrt(kernels_.dot(terms.data(), terms.data(), length(terms)));
  };
  return {norm(graded), norm(on_off)};
}

double Parts::flattery(std::int32_t first, std::int32_t second) const {
  return tuning.flattery * (1 / parts_[first].scatter.cells + 1 / parts_[second].scatter.cells);
}

Contrast Parts::contrast(std::int32_t first, std::int32_t second) const {
  const Part& a = parts_[first];
  const Part& b = parts_[second];
  const Point direction = discriminant(a.scatter, b.scatter, axes_->count);
  Separation pair;
  for (const std::int32_t cell : a.cells) {
    pair.first_scores.push_back(axes_->points[cell].dot(direction));
  }
  for (const std::int32_t cell : b.cells) {
    pair.second_scores.push_back(axes_->points[cell].dot(direction));
  }
  judge(pair, a.scatter.cells, b.scatter.cells);
  const double error = std::sqrt(1 / a.scatter.cells + 1 / b.scatter.cells);
  const double blur = std::min(pair.d_prime / tuning.sharp_d_prime, 1.0);
  const Markers found = markers(first, second);
  const double least = flat_d_prime + tuning.gap_allowance * error + flattery(first, second);
  return {pair.valley < tuning.valley && pair.d_prime > least && !found.lone,
          found.times(blur * blur / (1 + flattery(first, second))), pair.d_prime};
}

}  // namespace neurocensus
