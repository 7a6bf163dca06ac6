#include "neurocensus/connectivity.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

using namespace neurocensus;

namespace {

Execution threads(int count) {
  Execution execution;
  execution.num_threads = count;
  return execution;
}

}  // namespace

TEST_CASE("adjacency is empty at probability 0 and full at 1") {
  CHECK(sample_adjacency({7, 3, 0.0, 1}).inputs.empty());
  CHECK(sample_adjacency({7, 3, 1e-320, 1}).inputs.empty());
  const Network full = sample_adjacency({3, 2, 1.0, 1});
  CHECK(full.offsets == std::vector<std::int64_t>{0, 3, 6});
  CHECK(full.inputs == std::vector<std::int32_t>{0, 1, 2, 0, 1, 2});
}

TEST_CASE("threads do not change the draws") {
  const PoolOptions pool{5000, 400, 0.05, 3};
  CHECK(sample_adjacency(pool, threads(1)).inputs == sample_adjacency(pool, threads(3)).inputs);
  CHECK(degree_distributions(pool, 4, threads(1)).inputs ==
        degree_distributions(pool, 4, threads(3)).inputs);
  CHECK(configuration_curves({}, 5, threads(1)) == configuration_curves({}, 5, threads(3)));
  CHECK(section_tissue({}, {}, threads(1)).estimates ==
        section_tissue({}, {}, threads(3)).estimates);
}

TEST_CASE("all starters together reach every input of a configuration") {
  for (const std::int64_t num_starters : {1, 64, 65, 130}) {
    ConfigurationOptions options;
    options.num_starters = num_starters;
    const Network network = sample_configuration(options);
    const std::set<std::int32_t> inputs(network.inputs.begin(), network.inputs.end());
    CHECK(static_cast<std::int64_t>(inputs.size()) == network.num_inputs);
    CHECK(configuration_curves(options, 1).back() == network.num_inputs);
  }
}

TEST_CASE("scattered cells do not overlap, and only overlapping ones are removed") {
  const Tissue tissue{{150, 200, 400}, 40'000};
  const auto all = scatter_cells(tissue, 0, 2);
  REQUIRE(all.size() == 480);
  std::vector<std::array<double, 3>> kept;
  for (const auto& a : all) {
    const auto overlaps = [&](const auto& b) {
      return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]) < 20;
    };
    if (std::none_of(kept.begin(), kept.end(), overlaps)) kept.push_back(a);
  }
  CHECK(kept.size() < all.size());
  CHECK(scatter_cells(tissue, 20, 2) == kept);
}

TEST_CASE("a cell as wide as a section is always counted twice") {
  const auto counts = section_cells({-31.5, 0, 977}, {{{20, 1}}, 20, 10, 0});
  CHECK(counts.estimates == std::vector<std::int64_t>(10, 6));
}

TEST_CASE("impossible simulations are refused") {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK_THROWS_AS((void)sample_adjacency({10, 10, nan, 0}), std::invalid_argument);
  CHECK_THROWS_AS((void)sample_adjacency({1'000'000, 1'000'000, 0.5, 0}), std::invalid_argument);
  CHECK_THROWS_AS((void)configuration_curves({}, 0), std::invalid_argument);
  CHECK_THROWS_AS((void)section_cells({nan}, {}), std::invalid_argument);
}
