#include "paper/seeds.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "runtime/bits.hpp"

namespace neurocensus::paper {
namespace {

constexpr std::size_t num_seeds = 10;

/// Tries every threshold between two distinct values of a gene, by cumulative sums.
class Scanner {
 public:
  Scanner(const Parent& parent, const kernels::Paper& kernels)
      : parent_(&parent),
        kernels_(kernels),
        sums_(parent.cells->size() + 1),
        cells_(sums_.size()),
        likelihoods_(sums_.size()) {}

  std::optional<Seed> scan(std::int32_t g) {
    sort(parent_->columns.genes[g]);
    if (sorted_.empty()) return {};
    const Mixture::Cluster& cluster = *parent_->cluster;
    const double zeros = cluster.cells - static_cast<double>(sorted_.size());
    std::int64_t count = 0;
    double below = 0;
    double cells = zeros;
    float previous = zeros > 0 ? 0 : sorted_[0];
    for (const float value : sorted_) {
      sums_[count] = below;
      cells_[count] = cells++;
      count += value > previous ? 1 : 0;
      previous = value;
      below += previous;
    }
    if (count == 0) return {};
    kernels_.split_likelihoods(sums_.data(), cells_.data(), cluster.sums[g], cluster.cells, count,
                               likelihoods_.data());
    const auto best = std::max_element(likelihoods_.begin(), likelihoods_.begin() + count);
    const auto first_above = static_cast<std::size_t>(cells_[best - likelihoods_.begin()] - zeros);
    return Seed{g, sorted_[first_above], *best - cluster.likelihoods[g]};
  }

 private:
  /// Takes the column's values in order, by a radix sort unless there are few.
  void sort(Columns::Span column) {
    sorted_.clear();
    for (const Columns::Entry& entry : column) sorted_.push_back(entry.value);
    if (column.size < 64) return std::sort(sorted_.begin(), sorted_.end());
    spare_.resize(column.size);
    for (unsigned shift = 0; shift < 32; shift += 8) {
      const auto digit = [shift](float value) {
        return (bit_cast<std::uint32_t>(value) >> shift) & 255U;
      };
      std::array<std::uint32_t, 257> starts{};
      for (const float value : sorted_) ++starts[digit(value) + 1];
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (const float value : sorted_) spare_[starts[digit(value)]++] = value;
      std::swap(sorted_, spare_);
    }
  }

  const Parent* parent_;
  kernels::Paper kernels_;
  std::vector<float> sorted_;
  std::vector<float> spare_;
  std::vector<double> sums_;
  std::vector<double> cells_;
  std::vector<double> likelihoods_;
};

}  // namespace

std::vector<Seed> find_seeds(const Parent& parent, const kernels::Paper& kernels,
                             const Runner& runner) {
  // Genes are scanned in the order of the most that they could gain, until none could be a seed.
  const std::vector<double>& unsplit = parent.cluster->likelihoods;
  std::vector<std::pair<double, std::int32_t>> bounds;
  for (std::int32_t g = 0; g < static_cast<std::int32_t>(unsplit.size()); ++g) {
    if (parent.columns.genes[g].size == 0) continue;
    bounds.emplace_back(parent.columns.ceilings[g] - unsplit[g], g);
  }
  std::make_heap(bounds.begin(), bounds.end());
  const auto better = [](const Seed& a, const Seed& b) {
    return a.gain != b.gain ? a.gain > b.gain : a.gene < b.gene;
  };
  Scanner scanner(parent, kernels);
  std::vector<Seed> seeds;
  for (auto end = bounds.end(); end != bounds.begin(); --end) {
    if (seeds.size() == num_seeds && bounds[0].first < seeds.back().gain) break;
    runner.poll();
    if (const auto seed = scanner.scan(bounds[0].second)) {
      seeds.insert(std::lower_bound(seeds.begin(), seeds.end(), *seed, better), *seed);
      seeds.resize(std::min(seeds.size(), num_seeds));
    }
    std::pop_heap(bounds.begin(), end);
  }
  std::sort(seeds.begin(), seeds.end(), [](auto& a, auto& b) { return a.gene < b.gene; });
  return seeds;
}

}  // namespace neurocensus::paper
