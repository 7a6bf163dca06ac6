#include <algorithm>
#include <numeric>

#include "connectivity/checks.hpp"
#include "neurocensus/connectivity.hpp"
#include "runtime/math.hpp"
#include "runtime/random.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {
namespace {

using namespace connectivity;

/// Enough work to be worth waking a thread for.
constexpr double edges_per_block = 32'768;

double expected_degree(const PoolOptions& options) {
  return static_cast<double>(options.pool_size) * options.probability;
}

void validate(const PoolOptions& options) {
  require_count("pool size", options.pool_size);
  require_count("number of starters", options.num_starters);
  require_between("connection probability", options.probability, 0, 1);
  require_size("expected number of connections",
               expected_degree(options) * static_cast<double>(options.num_starters));
}

/// Visits a starter's inputs by jumping over the cells between them: gaps are geometric.
class InputSampler {
 public:
  InputSampler(const PoolOptions& options, std::int64_t run)
      : pool_size_(static_cast<double>(options.pool_size)),
        probability_(options.probability),
        gap_scale_(gap_scale(options.probability)),
        seed_(Random(options.seed, run).bits()) {}

  template <class Visit>
  void for_inputs(std::int64_t starter, const Visit& visit) const {
    if (probability_ == 0) return;
    Random random(seed_, starter);
    for (std::int64_t input = 0;; ++input) {
      const double gap = portable::log(random.uniform()) * gap_scale_;
      if (gap >= pool_size_ - static_cast<double>(input)) return;
      input += static_cast<std::int64_t>(gap);
      visit(static_cast<std::int32_t>(input));
    }
  }

 private:
  /// 1 / ln(1 - p). The factor (miss - 1) / -p undoes the rounding of 1 - p.
  static double gap_scale(double p) {
    if (p == 0 || p == 1) return 0;
    const double miss = 1 - p;
    return miss == 1 ? -1 / p : (miss - 1) / -p / portable::log(miss);
  }

  double pool_size_;
  double probability_;
  double gap_scale_;
  std::uint64_t seed_;
};

void add_cells(std::vector<std::int64_t>& histogram, std::size_t degree, std::int64_t cells) {
  if (degree >= histogram.size()) histogram.resize(degree + 1);
  histogram[degree] += cells;
}

void add_histogram(std::vector<std::int64_t>& total, const std::vector<std::int64_t>& part) {
  for (std::size_t degree = 0; degree < part.size(); ++degree) {
    add_cells(total, degree, part[degree]);
  }
}

}  // namespace

Network sample_adjacency(const PoolOptions& options, const Execution& execution) {
  validate(options);
  const Runner runner(execution);
  const InputSampler sampler(options, 0);
  const double degree = expected_degree(options);
  const auto step = static_cast<std::int64_t>(edges_per_block / (degree + 1)) + 1;

  Network network{options.pool_size, std::vector<std::int64_t>(options.num_starters + 1), {}};
  std::vector<std::vector<std::int32_t>> blocks((options.num_starters + step - 1) / step);
  runner.for_ranges(options.num_starters, step, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<std::int32_t> block;
    block.reserve(static_cast<std::size_t>(1.05 * degree * static_cast<double>(end - begin)));
    for (std::int64_t starter = begin; starter < end; ++starter) {
      const std::size_t before = block.size();
      sampler.for_inputs(starter, [&](std::int32_t input) { block.push_back(input); });
      network.offsets[starter + 1] = static_cast<std::int64_t>(block.size() - before);
    }
    blocks[begin / step] = std::move(block);
  });
  std::partial_sum(network.offsets.begin(), network.offsets.end(), network.offsets.begin());
  network.inputs.reserve(network.offsets.back());
  for (auto& block : blocks) {
    network.inputs.insert(network.inputs.end(), block.begin(), block.end());
    block = std::vector<std::int32_t>();
  }
  return network;
}

DegreeDistributions degree_distributions(const PoolOptions& options, std::int64_t num_runs,
                                         const Execution& execution) {
  validate(options);
  require_count("number of runs", num_runs);
  const Runner runner(execution);
  // Sums of integers do not depend on how runs are shared among threads.
  std::vector<DegreeDistributions> parts(runner.num_threads());
  runner.for_each(num_runs, [&](std::int64_t run, int thread) {
    const InputSampler sampler(options, run);
    std::vector<std::int32_t> input_degrees(options.pool_size);
    for (std::int64_t starter = 0; starter < options.num_starters; ++starter) {
      if (starter % 256 == 0) runner.poll();
      std::size_t degree = 0;
      sampler.for_inputs(starter, [&](std::int32_t input) {
        ++input_degrees[input];
        ++degree;
      });
      add_cells(parts[thread].starters, degree, 1);
    }
    for (const std::int32_t degree : input_degrees) add_cells(parts[thread].inputs, degree, 1);
  });
  DegreeDistributions total;
  for (const auto& part : parts) {
    add_histogram(total.starters, part.starters);
    add_histogram(total.inputs, part.inputs);
  }
  return total;
}

}  // namespace neurocensus
