#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "connectivity/checks.hpp"
#include "neurocensus/connectivity.hpp"
#include "runtime/math.hpp"
#include "runtime/random.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {
namespace {

using namespace connectivity;

constexpr std::int64_t samples_per_word = 64;
constexpr std::int64_t edges_per_poll = 65'536;

void validate(const ConfigurationOptions& options) {
  require_between("number of starters", static_cast<double>(options.num_starters), 1, 100'000);
  require_size("starter degree", options.starter_degree, 1);
  require_size("input degree", options.input_degree, 1);
  require_between("starter variability", options.starter_variability, 0, 1);
  require_between("input variability", options.input_variability, 0, 1);
  require_size("expected number of connections",
               options.starter_degree * static_cast<double>(options.num_starters));
}

/// Marsaglia's polar method.
double standard_normal(Random& random) {
  for (;;) {
    const double a = 2 * random.uniform() - 1;
    const double b = 2 * random.uniform() - 1;
    const double square = a * a + b * b;
    if (square < 1) return a * std::sqrt(-2 * portable::log(square) / square);
  }
}

std::int64_t draw_degree(double mean, double variability, Random& random) {
  const double degree = mean * (1 + variability * standard_normal(random));
  return std::max<std::int64_t>(1, std::llround(degree));
}

Network draw_network(const ConfigurationOptions& options, Random& random, const Runner& runner) {
  Network network;
  std::vector<std::int32_t> free_ends;  // Each starter, once for every edge it still lacks.
  for (std::int32_t starter = 0; starter < options.num_starters; ++starter) {
    const auto degree = draw_degree(options.starter_degree, options.starter_variability, random);
    free_ends.insert(free_ends.end(), degree, starter);
    network.offsets.push_back(network.offsets.back() + degree);
  }
  // Inputs choose their ends in turn, so each starter's inputs come out in order.
  network.inputs.resize(free_ends.size());
  std::vector<std::int64_t> next = network.offsets;
  for (std::int64_t left = network.offsets.back(); left > 0; ++network.num_inputs) {
    const auto degree = draw_degree(options.input_degree, options.input_variability, random);
    for (const auto stop = std::max<std::int64_t>(0, left - degree); left > stop; --left) {
      if (left % edges_per_poll == 0) runner.poll();
      std::int32_t& starter = free_ends[random.below(left)];
      network.inputs[next[starter]++] = static_cast<std::int32_t>(network.num_inputs);
      starter = free_ends[left - 1];
    }
  }
  return network;
}

/// For each bit position, how many of the words have it set.
std::array<std::int64_t, samples_per_word> count_bits(const std::vector<std::uint64_t>& words) {
  constexpr std::uint64_t low_bits = 0x0101010101010101ULL;
  constexpr std::size_t byte_capacity = 255;
  std::array<std::int64_t, samples_per_word> counts{};
  for (std::size_t begin = 0; begin < words.size(); begin += byte_capacity) {
    const std::size_t end = std::min(words.size(), begin + byte_capacity);
    for (unsigned bit = 0; bit < 8; ++bit) {
      std::uint64_t sums = 0;  // Eight counters of one byte each.
      for (std::size_t i = begin; i < end; ++i) sums += (words[i] >> bit) & low_bits;
      for (unsigned byte = 0; byte < 8; ++byte) {
        counts[8 * byte + bit] += static_cast<std::int64_t>((sums >> (8 * byte)) & 0xffU);
      }
    }
  }
  return counts;
}

/// Writes the distinct inputs of 1, 2, ... starters. One pass over the edges serves 64 samples:
/// bit b of a cell's word says whether sample b holds that starter, or reaches that input.
void count_inputs(const Network& network, Random& random, const Runner& runner,
                  std::int64_t* counts) {
  const std::int64_t num_starters = network.num_starters();
  std::vector<std::int32_t> order(num_starters);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t first = 0; first < num_starters; first += samples_per_word) {
    runner.poll();
    const std::int64_t num_samples = std::min(samples_per_word, num_starters - first);
    std::vector<std::uint64_t> sampled(num_starters);
    for (std::int64_t sample = 0; sample < num_samples; ++sample) {
      for (std::int64_t i = 0; i <= first + sample; ++i) {
        std::swap(order[i], order[i + random.below(num_starters - i)]);
        sampled[order[i]] |= std::uint64_t{1} << static_cast<unsigned>(sample);
      }
    }
    std::vector<std::uint64_t> reached(network.num_inputs);
    for (std::int64_t starter = 0; starter < num_starters; ++starter) {
      const std::uint64_t samples = sampled[starter];
      const std::int64_t end = network.offsets[starter + 1];
      for (std::int64_t edge = network.offsets[starter]; edge < end; ++edge) {
        reached[network.inputs[edge]] |= samples;
      }
    }
    std::copy_n(count_bits(reached).begin(), num_samples, counts + first);
  }
}

}  // namespace

Network sample_configuration(const ConfigurationOptions& options, const Execution& execution) {
  validate(options);
  Random random(options.seed, 0);
  return draw_network(options, random, Runner(execution));
}

std::vector<std::int64_t> configuration_curves(const ConfigurationOptions& options,
                                               std::int64_t num_runs, const Execution& execution) {
  validate(options);
  require_count("number of runs", num_runs);
  require_count("number of runs times starters", num_runs * options.num_starters);
  const Runner runner(execution);
  std::vector<std::int64_t> counts(num_runs * options.num_starters);
  runner.for_each(num_runs, [&](std::int64_t run, int) {
    Random random(options.seed, run);
    const Network network = draw_network(options, random, runner);
    count_inputs(network, random, runner, &counts[run * options.num_starters]);
  });
  return counts;
}

}  // namespace neurocensus
