#include "search/states.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "counts/genes.hpp"
#include "search/axes.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr std::ptrdiff_t max_genes = 200;
constexpr std::size_t max_seeds = 60;
/// A strong state puts a cluster nearer to its relatives in that state than to its twin.
constexpr std::int32_t near_clusters = 8;

/// A direction among genes, of unit length.
struct Direction {
  std::vector<std::int32_t> genes;
  std::vector<float> weights;

  /// The strongest genes of `values`, turned so that most of it is positive.
  explicit Direction(const std::vector<float>& values, float least_share = 0) {
    std::vector<float> sizes(values.size());
    std::transform(values.begin(), values.end(), sizes.begin(),
                   [](float v) { return std::abs(v); });
    genes =
        strongest(sizes, least_share * *std::max_element(sizes.begin(), sizes.end()), max_genes);
    weights = pick(values, genes);
    double signed_squares = 0;
    for (const float weight : weights) signed_squares += weight * std::abs(weight);
    turned = signed_squares < 0;
    const double size =
        std::sqrt(std::inner_product(weights.begin(), weights.end(), weights.begin(), 1e-20));
    for (float& weight : weights) weight /= static_cast<float>(turned ? -size : size);
  }

  [[nodiscard]] float dot(const std::vector<float>& dense) const {
    float total = 0;
    for (std::size_t i = 0; i < genes.size(); ++i) total += weights[i] * dense[genes[i]];
    return total;
  }
  void add_to(std::vector<float>& dense, float factor) const {
    for (std::size_t i = 0; i < genes.size(); ++i) dense[genes[i]] += factor * weights[i];
  }
  [[nodiscard]] std::vector<float> dense(std::int64_t num_genes) const {
    std::vector<float> values(num_genes);
    add_to(values, 1);
    return values;
  }
  /// Types each have markers of their own. A state's genes rise together.
  [[nodiscard]] bool one_sided() const {
    double rising = 0;
    for (const double weight : weights) {
      rising += weight > 0 ? weight * weight : 0;
    }
    return rising > tuning.state_rising;
  }

  bool turned = false;
};

/// A place where a state may show: the axes of a lineage, or the step between two clusters.
struct Witness {
  std::int32_t from;
  std::int32_t to;
  std::vector<Direction> directions;

  [[nodiscard]] float support(const std::vector<float>& state) const {
    float total = 0;
    for (const Direction& direction : directions) {
      total += direction.dot(state) * direction.dot(state);
    }
    return total;
  }
};

std::vector<Witness> steps_between(const Profiles& profiles, const Distances& distances,
                                   const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  std::vector<std::vector<Witness>> found(profiles.size());
  runner.for_each(profiles.size(), [&](std::int64_t index, int) {
    const auto k = static_cast<std::int32_t>(index);
    const RootMoments own = profiles.roots(profiles.groups[k], kernels);
    for (const std::int32_t other : nearest(distances, k, near_clusters)) {
      Direction step(effects(profiles.roots(profiles.groups[other], kernels), own, 3));
      if (!step.genes.empty() && !step.turned && step.one_sided()) {
        found[k].push_back({other, k, {std::move(step)}});
      }
    }
  });
  std::vector<Witness> witnesses;
  for (auto& own : found) std::move(own.begin(), own.end(), std::back_inserter(witnesses));
  const auto size = [&](const Witness& w) {
    return std::min(profiles.groups[w.from].cells, profiles.groups[w.to].cells);
  };
  std::stable_sort(witnesses.begin(), witnesses.end(),
                   [&](const auto& a, const auto& b) { return size(a) > size(b); });
  return witnesses;
}

std::vector<Witness> axes_within(const Partition& partition, const Labels& lineages,
                                 const Runner& runner) {
  const Dataset& data = partition.data();
  const auto clusters = members_of<std::int32_t>(lineages);
  std::vector<std::pair<double, std::int32_t>> sizes;
  for (std::int32_t i = 0; i < length(clusters); ++i) {
    double cells = 0;
    for (const std::int32_t k : clusters[i]) cells += partition.sizes()[k].cells;
    if (cells >= 100) sizes.emplace_back(-cells, i);
  }
  if (length(sizes) < tuning.state_places) return {};
  std::sort(sizes.begin(), sizes.end());
  sizes.resize(std::min<std::size_t>(sizes.size(), tuning.state_lineages));
  Labels slots(clusters.size(), unassigned);
  for (std::int32_t i = 0; i < length(sizes); ++i) slots[sizes[i].second] = i;
  Labels labels = partition.labels();
  relabel(labels, pick(slots, lineages));
  auto samples = members_of(labels);
  for (CellList& cells : samples) {
    // Most doublets are among the deepest cells, and would pass for a state.
    cells = draw(cells, static_cast<std::int64_t>(tuning.state_cells / 0.7), 0, 0);
    const auto depths = pick(data.cells.depths, cells);
    const float low = quantile(depths, 0.05);
    const float high = quantile(depths, 0.75);
    cells.erase(std::remove_if(cells.begin(), cells.end(),
                               [&](auto cell) {
                                 return data.cells.depths[cell] < low ||
                                        data.cells.depths[cell] > high;
                               }),
                cells.end());
  }
  std::vector<Witness> witnesses(samples.size());
  for_each_sample(*data.counts, samples, runner, [&](std::int64_t i, const SparseRows& sample) {
    const Labels& own = clusters[sizes[i].second];
    const std::int32_t main = *std::max_element(own.begin(), own.end(), [&](auto a, auto b) {
      return partition.sizes()[a].cells < partition.sizes()[b].cells;
    });
    witnesses[i] = {main, main, {}};
    const Axes axes = fit_axes(sample, data.cells.subset(samples[i]), data, runner);
    for (int axis = 0; axis < std::min(axes.real, 6); ++axis) {
      std::vector<float> values(data.num_genes());
      for (std::size_t g = 0; g < axes.deviations.size(); ++g) {
        values[axes.roots.genes[g]] = axes.loadings[g][axis] * axes.deviations[g];
      }
      witnesses[i].directions.emplace_back(values);
    }
  });
  return witnesses;
}

class Finder {
 public:
  Finder(std::vector<Witness> witnesses, const Distances& distances, const Labels& lineages,
         std::int64_t num_genes)
      : witnesses_(std::move(witnesses)),
        distances_(&distances),
        lineages_(&lineages),
        num_genes_(num_genes) {}

  [[nodiscard]] const std::vector<Witness>& witnesses() const { return witnesses_; }

  /// The direction near `seed` on which the witnesses agree, and the number of places that show it.
  [[nodiscard]] std::pair<double, Direction> grow(Direction seed) const {
    for (int iteration = 0; iteration < 3; ++iteration) {
      const auto state = seed.dense(num_genes_);
      std::vector<float> next(num_genes_);
      for (const Witness* witness : places(state, 0.5F * tuning.state_support)) {
        for (const Direction& direction : witness->directions) {
          direction.add_to(next, direction.dot(state));
        }
      }
      // Dropping weak genes pulls a blend of programmes towards one of them.
      seed = Direction(next, 0.2F);
    }
    const auto state = seed.dense(num_genes_);
    const auto seen = places(state, tuning.state_support);
    double support = 0;
    for (const Witness* witness : seen) support += witness->support(state);
    return {length(seen) < tuning.state_places || seed.genes.size() < 3 ? 0 : support,
            std::move(seed)};
  }

  /// The witnesses that show a state, but for those too close to an earlier one.
  [[nodiscard]] std::vector<const Witness*> places(const std::vector<float>& state,
                                                   float least) const {
    std::vector<const Witness*> seen;
    std::set<std::int32_t> taken;
    for (const Witness& witness : witnesses_) {
      if (seen.size() == max_seeds) break;
      if (taken.count((*lineages_)[witness.from]) + taken.count((*lineages_)[witness.to]) > 0 ||
          witness.support(state) < least) {
        continue;
      }
      const auto& from = (*distances_)[witness.from];
      if (std::any_of(seen.begin(), seen.end(), [&](const Witness* other) {
            return from[other->from] < 0.25 * from[witness.to];
          })) {
        continue;
      }
      seen.push_back(&witness);
      taken.insert({(*lineages_)[witness.from], (*lineages_)[witness.to]});
    }
    return seen;
  }

 private:
  std::vector<Witness> witnesses_;
  const Distances* distances_;
  const Labels* lineages_;
  std::int64_t num_genes_;
};

/// One type's markers also show inside others, through doublets and spill-over. They are off in
/// most clusters, and the cluster where they are highest has no twin without them.
bool marks_a_type(const Direction& programme, const std::vector<Witness>& witnesses,
                  const Profiles& profiles, const Runner& runner) {
  std::vector<float> levels(profiles.size());
  runner.for_each(profiles.size(), [&](std::int64_t k, int) {
    for (std::size_t i = 0; i < programme.genes.size(); ++i) {
      levels[k] += std::max(programme.weights[i], 0.0F) *
                   std::sqrt(profiles.groups[k].rates[programme.genes[i]]);
    }
  });
  const float highest = *std::max_element(levels.begin(), levels.end());
  const float usual = quantile(levels, 0.3);
  if (highest < tuning.state_range * usual) return false;
  const auto state = programme.dense(profiles.num_genes());
  return std::none_of(witnesses.begin(), witnesses.end(), [&](const Witness& step) {
    return levels[step.to] - usual > 0.85F * (highest - usual) &&
           levels[step.from] - usual < 0.3F * (highest - usual) &&
           step.support(state) > tuning.state_support;
  });
}

State as_state(const Direction& direction) {
  auto order = sequence(length(direction.genes));
  std::stable_sort(order.begin(), order.end(), [&](auto i, auto j) {
    return std::abs(direction.weights[i]) > std::abs(direction.weights[j]);
  });
  return {pick(direction.genes, order), pick(direction.weights, order), {}};
}

}  // namespace

States find_states(const Partition& partition, const Profiles& profiles, const Distances& distances,
                   const Labels& lineages, int most, const Runner& runner) {
  auto witnesses = steps_between(profiles, distances, runner);
  std::vector<Direction> seeds;
  for (std::size_t i = 0; i < witnesses.size() && i < max_seeds / 2; ++i) {
    seeds.push_back(witnesses[i].directions[0]);
  }
  for (Witness& witness : axes_within(partition, lineages, runner)) {
    seeds.insert(seeds.end(), witness.directions.begin(), witness.directions.end());
    witnesses.push_back(std::move(witness));
  }
  const Finder finder(std::move(witnesses), distances, lineages, profiles.num_genes());
  std::vector<double> supports(seeds.size());
  runner.for_each(length(seeds), [&](std::int64_t i, int) {
    std::tie(supports[i], seeds[i]) = finder.grow(seeds[i]);
  });
  auto order = sequence(length(seeds));
  std::stable_sort(order.begin(), order.end(),
                   [&](auto i, auto j) { return supports[i] > supports[j]; });
  // A panel's genes are chosen as markers, and its types are combinations of them, which recur.
  const bool is_panel = profiles.num_genes() < tuning.panel_genes;
  States result;
  Witness known{0, 0, {}};
  Witness parting{0, 0, {}};
  for (const std::int32_t i : order) {
    if (supports[i] == 0 || length(result.states) == most) break;
    const auto state = seeds[i].dense(profiles.num_genes());
    if (known.support(state) > 0.2F) continue;
    if (marks_a_type(seeds[i], finder.witnesses(), profiles, runner)) continue;
    const auto places = finder.places(state, tuning.state_support);
    const auto is_step = [](const Witness* place) { return place->from != place->to; };
    if (!is_panel && std::count_if(places.begin(), places.end(), is_step) >= tuning.state_places) {
      parting.directions.push_back(seeds[i]);
    }
    known.directions.push_back(seeds[i]);
    result.states.push_back(as_state(seeds[i]));
  }
  // A cluster has one twin at most, or it would chain types together.
  std::map<std::int32_t, std::pair<double, std::int32_t>> twins;
  for (const Witness& witness : finder.witnesses()) {
    if (witness.from == witness.to || parting.directions.empty()) continue;
    const float share = parting.support(witness.directions[0].dense(profiles.num_genes()));
    if (share > tuning.twin_support) {
      twins[witness.to] = std::max(twins[witness.to], {share, witness.from});
    }
  }
  for (const auto& [cluster, twin] : twins) result.twins.emplace_back(twin.second, cluster);
  return result;
}

}  // namespace neurocensus
