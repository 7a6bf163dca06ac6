// The kernels that tests/cells/test_kernels.py cannot reach, on random input of every length.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cases.hpp"
#include "kernels/mixture.hpp"

namespace {

using namespace neurocensus;  // NOLINT(google-build-using-namespace)
using doctest::Approx;
using namespace neurocensus::testing;  // NOLINT(google-build-using-namespace)

struct Group {
  std::vector<float> counts, exposures;
  float spread = 1200;

  Group(Random& random, std::int64_t size)
      : counts(uniform(random, size, 0, 300)), exposures(uniform(random, size, 5e4, 1e5)) {
    if (size > 0) counts[0] = 0;
  }

  [[nodiscard]] kernels::GroupView view() const {
    return {counts.data(), exposures.data(), spread};
  }

  /// The dispersion of the group's sum of counts.
  [[nodiscard]] double dispersion(std::int64_t g, double of_one_cell) const {
    return of_one_cell * spread / exposures[g];
  }
};

double log_likelihood(double count, double mean, double dispersion) {
  return (count > 0 ? count * std::log(mean) : 0) -
         (count + 1 / dispersion) * std::log1p(dispersion * mean);
}

}  // namespace

TEST_CASE("a census adds up the genes of each kind") {
  for_all_cases<kernels::Mixture>(
      [](const kernels::Mixture& kernels, std::int64_t size, Random& random) {
        auto kinds = below(random, 50, 3);
        for (std::int32_t& kind : kinds) --kind;
        const auto genes = below(random, size, 50);
        auto values = uniform(random, size, 1, 30);
        std::vector<float> wanted(3);
        for (std::int64_t i = 0; i < size; ++i) {
          values[i] = std::floor(values[i]);
          if (kinds[genes[i]] == 0) continue;
          wanted[0] += values[i];
          wanted[1] += kinds[genes[i]] == 1 ? values[i] : 0;
          wanted[2] += 1;
        }
        std::vector<float> totals(3, -1);
        kernels.census(kinds.data(), genes.data(), values.data(), size, totals.data());
        CHECK(totals == wanted);
      });
}

TEST_CASE("a split's gain is the ratio of the best likelihoods, or a little more") {
  for_all_cases<kernels::Mixture>([](const kernels::Mixture& kernels, std::int64_t size,
                                     Random& random) {
    const Group groups[] = {{random, size}, {random, size}};
    const auto dispersions = uniform(random, size, 0.05, 1);
    std::vector<float> gains(size);
    kernels.split_gains(groups[0].view(), groups[1].view(), dispersions.data(), size, gains.data());
    for (std::int64_t g = 0; g < size; ++g) {
      const auto loss_at = [&](double mean) {
        double loss = 0;
        for (const Group& group : groups) {
          const double dispersion = group.dispersion(g, dispersions[g]);
          loss += log_likelihood(group.counts[g], group.counts[g], dispersion) -
                  log_likelihood(group.counts[g], mean * group.exposures[g], dispersion);
        }
        return loss;
      };
      double low = 0;
      double high = 0.01;
      while (high - low > 1e-9) {
        const double third = (high - low) / 3;
        (loss_at(low + third) < loss_at(high - third) ? high -= third : low += third);
      }
      CHECK(gains[g] >= loss_at(high) - 1e-3);
      CHECK(gains[g] <= loss_at(high) * 1.01 + 1e-3);
    }
  });
}

TEST_CASE("means leave their parent's as far as the evidence warrants") {
  for_all_cases<kernels::Mixture>([](const kernels::Mixture& kernels, std::int64_t size,
                                     Random& random) {
    constexpr float threshold = 9;
    const Group group(random, size);
    const auto parent = uniform(random, size, 1e-4, 4e-3);
    const auto dispersions = uniform(random, size, 0.05, 1);
    std::vector<float> means(size);
    std::vector<float> evidence(size, 2);
    kernels.shrink_means(group.view(), parent.data(), dispersions.data(), threshold, size,
                         means.data(), evidence.data());
    for (std::int64_t g = 0; g < size; ++g) {
      const double seen = std::sqrt(group.counts[g] + 0.375);
      const double expected = std::sqrt(parent[g] * group.exposures[g] + 0.375);
      const double variance = (1 + seen * expected * group.dispersion(g, dispersions[g])) / 4;
      const double z2 = (seen - expected) * (seen - expected) / variance;
      const double step = group.counts[g] / group.exposures[g] - parent[g];
      CHECK(means[g] == Approx(parent[g] + std::max(1 - threshold / z2, 0.0) * step).scale(1e-3));
      CHECK(evidence[g] == Approx(std::max(z2, 2.0)));
    }
  });
}
