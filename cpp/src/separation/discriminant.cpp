#include "separation/discriminant.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <set>
#include <utility>

#include "model/prepare.hpp"
#include "separation/lines.hpp"
#include "separation/valley.hpp"

namespace neurocensus {
namespace {

constexpr std::int32_t num_folds = 4;
/// Two groups are confounded with batch when less than this share of either could be matched by
/// cells of the other in the same batches.
constexpr double confounded_overlap = 0.05;

/// Each cluster with its nearest, and a shortest spanning tree that stays in a family while it can.
std::vector<Separation> neighbouring_pairs(const Distances& distances, const Labels& families,
                                           std::int32_t num_neighbours, const Runner& runner) {
  const auto count = static_cast<std::int32_t>(distances.size());
  std::vector<Labels> near(count);
  runner.for_each(count, [&](std::int64_t k, int) {
    near[k] = nearest(distances, static_cast<std::int32_t>(k), num_neighbours);
  });
  std::set<std::pair<std::int32_t, std::int32_t>> pairs;
  for (std::int32_t k = 0; k < count; ++k) {
    for (const auto other : near[k]) pairs.insert(std::minmax(k, other));
  }
  using Reach = std::tuple<bool, double, std::int32_t>;
  std::vector<Reach> reaches(count, {true, std::numeric_limits<double>::infinity(), 0});
  Labels outside = sequence(count);
  for (auto next = outside.begin(); outside.size() > 1;) {
    const std::int32_t last = *next;
    outside.erase(next);
    next = outside.begin();
    for (auto k = outside.begin(); k != outside.end(); ++k) {
      reaches[*k] =
          std::min(reaches[*k], {families[*k] != families[last], distances[last][*k], last});
      if (reaches[*k] < reaches[*next]) next = k;
    }
    pairs.insert(std::minmax(*next, std::get<2>(reaches[*next])));
  }
  std::vector<Separation> result(pairs.size());
  std::transform(pairs.begin(), pairs.end(), result.begin(), [](const auto& ends) {
    Separation pair;
    std::tie(pair.first, pair.second) = ends;
    return pair;
  });
  return result;
}

/// A cluster's profile without one fold of its sample. `cells` is 0 if nothing is left.
Profile without_fold(const Profiles& profiles, std::int32_t k, const SparseRows& sample,
                     const Cells& cells, std::int32_t fold, const std::vector<float>& exposures) {
  Profile own = profiles.groups[k];
  std::vector<float> counts(own.rates.size());
  const double depth = own.depth;
  for (std::int64_t cell = fold; cell < sample.num_cells(); cell += num_folds) {
    const Row row = sample.row(cell);
    for (std::int64_t i = 0; i < row.size; ++i) counts[row.genes[i]] += row.values[i];
    own.cells -= 1;
    own.depth -= cells.depths[cell];
    own.square_depth -= static_cast<double>(cells.depths[cell]) * cells.depths[cell];
  }
  if (own.cells == 0) return own;
  const auto scale = static_cast<float>(depth / own.depth);
  for (std::size_t g = 0; g < counts.size(); ++g) {
    own.rates[g] = std::max(own.rates[g] - counts[g] / exposures[g], 0.0F) * scale;
  }
  return own;
}

/// Scores a sample of cluster k against each of its neighbours, one fold at a time.
void score_sample(const Profiles& profiles, std::int32_t k, const GroupSize& size,
                  const SparseRows& sample, const Cells& cells,
                  const std::vector<Separation*>& pairs, const Runner& runner) {
  RootTaker taker(runner);
  const auto exposures = size.exposures(profiles.factors, profiles.num_genes());
  for (std::int32_t fold = 0; fold < num_folds && fold < sample.num_cells(); ++fold) {
    const Profile own = without_fold(profiles, k, sample, cells, fold, exposures);
    for (std::size_t first = 0; own.cells > 0 && first < pairs.size(); first += point_width) {
      const std::size_t last = std::min(first + point_width, pairs.size());
      Lines lines(profiles, own, runner);
      for (auto i = first; i < last; ++i) {
        lines.add(profiles.groups[pairs[i]->first + pairs[i]->second - k]);
      }
      for (std::int64_t cell = fold; cell < sample.num_cells(); cell += num_folds) {
        const Point places =
            lines.place(sample.row(cell), cells.depths[cell], cells.batch(cell), taker);
        for (auto i = first; i < last; ++i) {
          const float place = std::clamp(places[i - first], -1.0F, 2.0F);
          if (pairs[i]->first == k) {
            pairs[i]->first_scores.push_back(place);
          } else {
            pairs[i]->second_scores.push_back(1 - place);
          }
        }
      }
    }
  }
}

bool confounded(const GroupSize& first, const GroupSize& second) {
  double overlap = 0;
  for (std::size_t b = 0; b < first.batch_cells.size(); ++b) {
    overlap += std::min(first.batch_cells[b] / first.cells, second.batch_cells[b] / second.cells);
  }
  return !first.batch_cells.empty() && overlap < confounded_overlap;
}

}  // namespace

std::vector<Separation> separate(const Partition& partition, const Profiles& profiles,
                                 const Distances& distances, const Labels& families,
                                 const SeparationOptions& options, const Runner& runner) {
  if (profiles.size() < 2) return {};
  const Dataset& data = partition.data();
  const auto& sizes = partition.sizes();
  auto pairs = neighbouring_pairs(distances, families, options.num_neighbours, runner);
  std::vector<std::vector<Separation*>> pairs_of(profiles.size());
  for (Separation& pair : pairs) {
    pairs_of[pair.first].push_back(&pair);
    pairs_of[pair.second].push_back(&pair);
  }
  auto samples = members_of(partition.labels());
  runner.for_each(length(samples), [&](std::int64_t k, int) {
    samples[k] = draw(samples[k], options.max_cells, options.seed, samples[k].size());
  });
  std::atomic<std::int64_t> done{0};
  for_each_sample(*data.counts, samples, runner, [&](std::int64_t k, const SparseRows& sample) {
    runner.report("Comparing clusters", done++, profiles.size());
    score_sample(profiles, static_cast<std::int32_t>(k), sizes[k], sample,
                 data.cells.subset(samples[k]), pairs_of[k], runner);
  });
  runner.for_each(length(pairs), [&](std::int64_t i, int) {
    Separation& pair = pairs[i];
    judge(pair, sizes[pair.first].cells, sizes[pair.second].cells);
    pair.confounded = confounded(sizes[pair.first], sizes[pair.second]);
  });
  return pairs;
}

std::vector<Separation> separation(const CountSource& counts,
                                   const std::vector<std::int32_t>& labels, const Design& design,
                                   const SeparationOptions& options, const Execution& execution) {
  require(options.num_neighbours >= 1 && options.max_cells >= 1,
          "num_neighbours and max_cells must be at least 1.");
  check_room(count_groups(labels, counts.num_cells(), "label"), counts.num_genes());
  const Runner runner(execution);
  const Dataset data = prepare(counts, design, options.seed, runner);
  Partition partition(data, runner);
  partition.set_labels(labels);
  const auto present = members_of<std::int32_t>(partition.drop_empty());
  if (present.size() < 2) return {};
  const Profiles profiles = partition.profiles();
  auto pairs = separate(partition, profiles, distances(sketch(profiles, true, runner), runner),
                        Labels(present.size()), options, runner);
  for (Separation& pair : pairs) {
    pair.first = present[pair.first][0];
    pair.second = present[pair.second][0];
  }
  return pairs;
}

}  // namespace neurocensus
