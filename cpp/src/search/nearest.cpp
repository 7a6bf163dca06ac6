#include "search/nearest.hpp"

#include <algorithm>
#include <limits>

#include "kernels/dispatch.hpp"

namespace neurocensus {
namespace {

using kernels::block_points;
constexpr std::int64_t blocks_per_task = 8;

struct Box {
  Point low;
  Point high;
  Point centre{};

  Box(const PointList& points, const std::int32_t* first, const std::int32_t* last)
      : low(points[*first]), high(low) {
    for (const std::int32_t* i = first; i != last; ++i) {
      const Point& point = points[*i];
      for (int k = 0; k < point_width; ++k) {
        low[k] = std::min(low[k], point[k]);
        high[k] = std::max(high[k], point[k]);
      }
      centre.add(point, 1 / static_cast<float>(last - first));
    }
  }

  /// Half the squared distance between the two boxes' closest corners.
  [[nodiscard]] float bound(const Box& other) const {
    Point gap;
    for (int k = 0; k < point_width; ++k) {
      gap[k] = std::max(std::max(low[k] - other.high[k], other.low[k] - high[k]), 0.0F);
    }
    return gap.dot(gap) / 2;
  }
};

/// Halves the points along their axis of most variance, again and again, so that each block holds
/// points that lie together.
void gather(const PointList& points, std::int32_t* first, std::int32_t* last) {
  const std::int64_t size = last - first;
  std::sort(first, last);
  if (size <= block_points) return;
  const std::int64_t step = std::max<std::int64_t>(size / 64, 1);
  Point sum{};
  Point squares{};
  float count = 0;
  for (std::int64_t i = 0; i < size; i += step, ++count) {
    Point offset = points[first[i]] - points[*first];
    sum.add(offset);
    offset.scale(offset);
    squares.add(offset);
  }
  sum.scale(sum);
  squares.add(sum, -1 / count);
  const auto axis = std::max_element(squares.begin(), squares.end()) - squares.begin();
  std::int32_t* middle = first + round_up(size / 2, block_points);
  std::nth_element(first, middle, last, [&](auto i, auto j) {
    return std::pair(points[i][axis], i) < std::pair(points[j][axis], j);
  });
  gather(points, first, middle);
  gather(points, middle, last);
}

}  // namespace

Nearest nearest_points(PointList points, int num_axes, int count, const Labels& batches,
                       const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  const std::int64_t size = length(points);
  const std::int64_t padded = round_up(size, block_points);
  for (Point& point : points) std::fill(point.begin() + num_axes, point.end(), 0);
  Labels order = sequence(size);
  gather(points, order.data(), order.data() + size);
  Labels own_batches = batches.empty() ? order : pick(batches, order);
  own_batches.resize(padded);
  PointList storage(padded * num_axes / point_width);
  std::vector<float> half_norms(padded, std::numeric_limits<float>::infinity());
  std::vector<Box> boxes;
  for (std::int64_t i = 0; i < size; ++i) {
    const Point& point = points[order[i]];
    const std::int64_t within = i % block_points;
    if (within == 0) {
      boxes.emplace_back(points, &order[i], order.data() + std::min(i + block_points, size));
    }
    half_norms[i] = point.dot(point) / 2;
    for (int axis = 0; axis < num_axes; ++axis) {
      floats(storage)[(i - within) * num_axes + axis * block_points + within] = point[axis];
    }
  }
  const kernels::PointBlocks blocks{floats(storage), half_norms.data(), own_batches.data(),
                                    num_axes};
  Nearest result{count, Labels(size * count), std::vector<float>(size * count)};
  runner.for_ranges(length(boxes), blocks_per_task, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<std::pair<float, std::int32_t>> ranked(boxes.size());
    std::vector<kernels::BlockVisit> visits(boxes.size());
    Labels found(kernels::block_queries * count);
    std::vector<float> distances(found.size());
    for (auto block = begin; block < end; ++block) {
      // The nearest blocks come first, which soon rules out most points of the others.
      for (std::int32_t other = 0; other < length(boxes); ++other) {
        const Point offset = boxes[other].centre - boxes[block].centre;
        ranked[other] = {offset.dot(offset), other};
      }
      std::sort(ranked.begin(), ranked.end());
      for (std::size_t i = 0; i < ranked.size(); ++i) {
        visits[i] = {ranked[i].second, boxes[block].bound(boxes[ranked[i].second])};
      }
      const std::int64_t last = std::min((block + 1) * block_points, size);
      for (auto first = block * block_points; first < last; first += kernels::block_queries) {
        const std::int64_t queries = std::min<std::int64_t>(kernels::block_queries, last - first);
        std::array<Point, kernels::block_queries> query{};
        for (std::int64_t q = 0; q < queries; ++q) query[q] = points[order[first + q]];
        kernels.nearest(blocks, visits.data(), length(visits), query[0].data(), first, count,
                        found.data(), distances.data());
        for (std::int64_t i = 0; i < queries * count; ++i) {
          const std::int64_t at = std::int64_t{order[first + i / count]} * count + i % count;
          result.points[at] = found[i] < 0 ? -1 : order[found[i]];
          result.distances[at] = 2 * (distances[i] + half_norms[first + i / count]);
        }
      }
    }
  });
  return result;
}

}  // namespace neurocensus
