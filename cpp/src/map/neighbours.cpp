// Nearest neighbours by an inverted file: k-means cuts the cells into lists, and each cell is
// compared, by the true distance, with the cells of the lists whose centres are nearest to it.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/dispatch.hpp"
#include "kernels/embedding.hpp"
#include "map/denoise.hpp"
#include "map/placing.hpp"
#include "neurocensus/embedding.hpp"
#include "runtime/bits.hpp"

namespace neurocensus {
namespace embedding {
namespace {

using kernels::num_queries;
using kernels::tile_size;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr std::int64_t cached_floats = 8192;  // Of tiles, compared with many queries in turn.
constexpr std::int64_t queries_per_item = 512;

/// Keeps the nearest few of the items offered to it.
class Nearest {
 public:
  explicit Nearest(std::int64_t count) : count_(count) { keys_.reserve(2 * count); }

  /// Items at this distance or more need not be offered.
  [[nodiscard]] float limit() const { return limit_; }

  void offer(float distance, std::int32_t item) {
    const auto bits = bit_cast<std::uint32_t>(distance > 0 ? distance : 0);
    keys_.push_back(std::uint64_t{bits} << 32U | static_cast<std::uint32_t>(item));
    if (length(keys_) == 2 * count_) trim();
  }

  /// Sorts the items, nearest first, and returns their number.
  std::int64_t finish() {
    if (length(keys_) > count_) trim();
    std::sort(keys_.begin(), keys_.end());
    return length(keys_);
  }

  [[nodiscard]] std::int32_t item(std::int64_t rank) const {
    return static_cast<std::int32_t>(keys_[rank] & 0xffffffffU);
  }

  [[nodiscard]] float distance(std::int64_t rank) const {
    return bit_cast<float>(static_cast<std::uint32_t>(keys_[rank] >> 32U));
  }

 private:
  void trim() {
    // Quickselect without branches on the keys, which std::nth_element mostly mispredicts.
    for (std::int64_t low = 0, high = length(keys_) - 1; low < high;) {
      std::swap(keys_[(low + high) / 2], keys_[high]);
      const std::uint64_t pivot = keys_[high];
      std::int64_t split = low;
      for (std::int64_t i = low; i < high; ++i) {
        const std::uint64_t key = keys_[i];
        keys_[i] = keys_[split];
        keys_[split] = key;
        split += key < pivot ? 1 : 0;
      }
      std::swap(keys_[split], keys_[high]);
      if (split >= count_ - 1) high = split - 1;
      if (split <= count_ - 1) low = split + 1;
    }
    keys_.resize(count_);
    limit_ = distance(count_ - 1);
  }

  std::int64_t count_;
  float limit_ = infinity;
  std::vector<std::uint64_t> keys_;
};

struct Query {
  const float* point;
  std::int32_t excluded;
  Nearest nearest;
};

/// Some of the points, laid out for the distance kernel.
class List {
 public:
  List() = default;
  List(const PointsView& points, std::vector<std::int32_t> items)
      : num_dimensions_(points.num_dimensions),
        paired_(points.paired),
        items_(std::move(items)),
        tiles_(round_up(size(), tile_size) * num_dimensions_ / kernels::tile_size) {
    for (std::int64_t i = 0; i < size(); ++i) {
      const float* point = points.values + items_[i] * num_dimensions_;
      for (std::int64_t d = 0; d < num_dimensions_; ++d) {
        tiles_[i / tile_size * num_dimensions_ + d].values[i % tile_size] = point[d];
      }
    }
  }

  [[nodiscard]] std::int64_t size() const { return length(items_); }

  /// Offers the list's points to each query.
  void scan(const std::vector<Query*>& queries, const Runner& runner) const {
    const auto kernel = kernels::select<kernels::Embedding>(runner.instruction_set());
    constexpr std::int64_t max_run = std::int64_t{8} * tile_size;
    const std::int64_t run =
        std::min(max_run, round_up(cached_floats / num_dimensions_ + 1, tile_size));
    std::array<float, num_queries * max_run> distances{};
    std::array<std::int32_t, max_run> places{};
    for (std::int64_t first = 0; first < size(); first += run) {
      runner.poll();
      const std::int64_t count = std::min(run, size() - first);
      const std::int64_t num_tiles = round_up(count, tile_size) / tile_size;
      for (std::int64_t base = 0; base < length(queries); base += num_queries) {
        const std::int64_t active = std::min<std::int64_t>(num_queries, length(queries) - base);
        std::array<const float*, num_queries> points{};
        for (int q = 0; q < num_queries; ++q) points[q] = queries[base + q % active]->point;
        kernel.distances(points.data(), tiles_[first / tile_size * num_dimensions_].values,
                         num_tiles, num_dimensions_, paired_, distances.data());
        for (int q = 0; q < active; ++q) {
          Query& query = *queries[base + q];
          const float* row = distances.data() + q * num_tiles * tile_size;
          const auto found =
              kernel.find_below(row, num_tiles, query.nearest.limit(), places.data());
          for (std::int64_t i = 0; i < found && places[i] < count; ++i) {
            const std::int32_t item = items_[first + places[i]];
            if (item != query.excluded) query.nearest.offer(row[places[i]], item);
          }
        }
      }
    }
  }

 private:
  struct alignas(64) Dimension {
    float values[tile_size];
  };

  std::int64_t num_dimensions_ = 0;
  bool paired_ = false;
  std::vector<std::int32_t> items_;
  std::vector<Dimension> tiles_;
};

/// The `count` nearest points of `list` to each of `size` cells.
std::vector<Query> search(const List& list, const PointsView& points, const std::int32_t* cells,
                          std::int64_t size, std::int64_t count, const Runner& runner) {
  std::vector<Query> queries;
  std::vector<Query*> all;
  queries.reserve(size);
  for (std::int64_t i = 0; i < size; ++i) {
    queries.push_back({points.values + cells[i] * points.num_dimensions, -1, Nearest(count)});
    all.push_back(&queries.back());
  }
  list.scan(all, runner);
  return queries;
}

Grouping group_by_centre(const List& centres, const PointsView& points,
                         const std::vector<std::int32_t>& cells, const Runner& runner) {
  std::vector<std::int32_t> labels(points.num_cells, -1);
  runner.for_ranges(length(cells), queries_per_item, [&](auto begin, auto end, int) {
    std::vector<Query> queries = search(centres, points, &cells[begin], end - begin, 1, runner);
    for (std::int64_t i = begin; i < end; ++i) {
      queries[i - begin].nearest.finish();
      labels[cells[i]] = queries[i - begin].nearest.item(0);
    }
  });
  return {labels, centres.size()};
}

/// A few rounds of k-means on a sample.
List find_centres(const PointsView& points, std::int64_t count, std::uint64_t seed,
                  const Runner& runner) {
  const std::int64_t width = points.num_dimensions;
  const CellList all = sequence<std::int64_t>(points.num_cells);
  std::vector<float> means;
  for (const std::int64_t cell : draw(all, count, seed, 0)) {
    means.insert(means.end(), points.values + cell * width, points.values + (cell + 1) * width);
  }
  const PointsView view{means.data(), count, width, points.paired};
  const CellList drawn = draw(all, 64 * count, seed, 1);
  const std::vector<std::int32_t> sample(drawn.begin(), drawn.end());
  for (int round = 0; count > 1 && round < 5; ++round) {
    const Grouping groups = group_by_centre(List(view, sequence(count)), points, sample, runner);
    runner.for_each(count, [&](std::int64_t k, int) {
      for (std::int64_t d = 0; d < width && groups.size(k) > 0; ++d) {
        double sum = 0;
        for (std::int64_t i = groups.offsets[k]; i < groups.offsets[k + 1]; ++i) {
          sum += points.values[groups.items[i] * width + d];
        }
        means[k * width + d] = static_cast<float>(sum / static_cast<double>(groups.size(k)));
      }
    });
  }
  return {view, sequence(count)};
}

class Index {
 public:
  Index(const PointsView& points, std::int64_t budget, std::uint64_t seed, const Runner& runner)
      : points_(points),
        budget_(budget),
        lists_(points.num_cells <= budget
                   ? 1
                   : static_cast<std::size_t>(std::sqrt(static_cast<double>(points.num_cells)))),
        centres_(find_centres(points, length(lists_), seed, runner)),
        groups_(group_by_centre(centres_, points, sequence(points.num_cells), runner)) {
    runner.for_each(length(lists_), [&](std::int64_t k, int) {
      // Only a mass of identical cells overfills a list.
      const auto first = groups_.items.begin() + groups_.offsets[k];
      lists_[k] = List(points, {first, first + std::min(groups_.size(k), budget)});
    });
  }

  /// Fills the rows of the cells at [begin, end) in list order, which share most of their lists.
  void find(std::int64_t begin, std::int64_t end, Neighbours& result, const Runner& runner) const {
    const std::int32_t* cells = groups_.items.data() + begin;
    const std::int64_t count = result.num_neighbours;
    const std::int64_t enough = std::min(length(lists_), 3 * budget_ / length(lists_) / 2 + 2);
    std::vector<Query> queries = search(centres_, points_, cells, end - begin, enough, runner);

    // Each cell's nearest list goes first, so that few of the later cells pass its limit.
    std::vector<std::vector<Query*>> visits(2 * lists_.size());
    for (std::int64_t i = 0; i < end - begin; ++i) {
      std::vector<std::int32_t> chosen = choose_lists(std::move(queries[i].nearest), count);
      if (chosen.empty()) {
        chosen = choose_lists(
            search(centres_, points_, cells + i, 1, length(lists_), runner)[0].nearest, count);
      }
      for (const std::int32_t k : chosen) {
        visits[k == chosen.front() ? k : k + length(lists_)].push_back(&queries[i]);
      }
      queries[i] = {queries[i].point, cells[i], Nearest(count)};
    }
    for (std::size_t k = 0; k < visits.size(); ++k) {
      if (!visits[k].empty()) lists_[k % lists_.size()].scan(visits[k], runner);
    }
    for (Query& query : queries) {
      query.nearest.finish();
      for (std::int64_t rank = 0; rank < count; ++rank) {
        result.cells[query.excluded * count + rank] = query.nearest.item(rank);
        result.distances[query.excluded * count + rank] = query.nearest.distance(rank);
      }
    }
  }

 private:
  /// The nearest lists, up to the budget; none if they hold too few cells.
  [[nodiscard]] std::vector<std::int32_t> choose_lists(Nearest centres, std::int64_t count) const {
    std::vector<std::int32_t> chosen;
    std::int64_t candidates = 0;
    for (std::int64_t rank = 0, size = centres.finish(); rank < size && candidates < budget_;
         ++rank) {
      chosen.push_back(centres.item(rank));
      candidates += lists_[chosen.back()].size();
    }
    if (candidates <= count) chosen.clear();
    return chosen;
  }

  PointsView points_;
  std::int64_t budget_;
  std::vector<List> lists_;
  List centres_;
  Grouping groups_;
};

}  // namespace

Neighbours nearest_among(const PointsView& points, const std::vector<std::int32_t>& candidates,
                         const std::vector<std::int32_t>& cells, std::int64_t count,
                         const Runner& runner) {
  count = std::min(count, length(candidates));
  Neighbours result{length(cells), static_cast<int>(count), {}, {}};
  for (Query& query :
       search(List(points, candidates), points, cells.data(), length(cells), count, runner)) {
    query.nearest.finish();
    for (std::int64_t rank = 0; rank < count; ++rank) {
      result.cells.push_back(query.nearest.item(rank));
      result.distances.push_back(query.nearest.distance(rank));
    }
  }
  return result;
}

}  // namespace embedding

Neighbours find_neighbours(const PointsView& points, const NeighbourOptions& options,
                           const Execution& execution) {
  using namespace embedding;
  check_points(points);
  require(options.num_neighbours > 0, "The number of neighbours must be positive.");
  require(options.num_candidates > options.num_neighbours,
          "There must be more candidates than neighbours.");
  const auto count =
      std::clamp<std::int64_t>(points.num_cells - 1, 0, std::int64_t{options.num_neighbours});
  Neighbours result{points.num_cells, static_cast<int>(count),
                    std::vector<std::int32_t>(points.num_cells * count),
                    std::vector<float>(points.num_cells * count)};
  if (count == 0) return result;

  const Runner runner(execution);
  const Index index(points, std::min(options.num_candidates, points.num_cells), options.seed,
                    runner);
  runner.for_ranges(points.num_cells, queries_per_item, [&](auto begin, auto end, int) {
    runner.report("Finding neighbours", begin, points.num_cells);
    index.find(begin, end, result, runner);
  });
  return result;
}

}  // namespace neurocensus
