// The kernels that tests/cells/test_kernels.py cannot reach, on random input of every length.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/dispatch.hpp"
#include "kernels/mixture.hpp"
#include "runtime/random.hpp"

namespace {

using namespace neurocensus;  // NOLINT(google-build-using-namespace)
using doctest::Approx;
using kernels::panel_width;

template <class Check>
void for_all_cases(const Check& check) {
  for (const InstructionSet set : supported_instruction_sets()) {
    for (std::int64_t size = 0; size < 40; ++size) {
      Random random(0, size);
      check(kernels::select<kernels::Mixture>(set), size, random);
    }
  }
}

std::vector<float> draw(Random& random, std::int64_t size, double low, double high) {
  std::vector<float> values(size);
  for (float& value : values) value = static_cast<float>(low + (high - low) * random.uniform());
  return values;
}

struct Group {
  std::vector<float> counts, exposures, square_exposures;
  float spread = 1200;

  Group(Random& random, std::int64_t size)
      : counts(draw(random, size, 0, 300)),
        exposures(draw(random, size, 5e4, 1e5)),
        square_exposures(draw(random, size, 5e4, 1e5)) {
    if (size > 0) counts[0] = 0;
  }

  [[nodiscard]] kernels::GroupView view() const {
    return {counts.data(), exposures.data(), square_exposures.data(), spread};
  }

  /// The dispersion of the group's sum of counts.
  [[nodiscard]] double dispersion(std::int64_t g, double of_one_cell) const {
    return of_one_cell * square_exposures[g] * spread / exposures[g] / exposures[g];
  }
};

double log_likelihood(double count, double mean, double dispersion) {
  return (count > 0 ? count * std::log(mean) : 0) -
         (count + 1 / dispersion) * std::log1p(dispersion * mean);
}

}  // namespace

TEST_CASE("sparse rows multiply and update a panel") {
  for_all_cases([](const kernels::Mixture& kernels, std::int64_t size, Random& random) {
    auto panel = draw(random, 50 * panel_width, -1, 1);
    const auto values = draw(random, size, 0, 5);
    std::vector<std::int32_t> indices(size);
    for (std::int32_t& index : indices) index = static_cast<std::int32_t>(random.below(50));
    std::vector<float> product(panel_width);
    kernels.multiply_row(panel.data(), indices.data(), values.data(), size, product.data());

    std::vector<double> updated(panel.begin(), panel.end());
    for (int k = 0; k < panel_width; ++k) {
      double sum = 0;
      for (std::int64_t i = 0; i < size; ++i) {
        sum += values[i] * panel[indices[i] * panel_width + k];
        updated[indices[i] * panel_width + k] += values[i] * product[k];
      }
      CHECK(product[k] == Approx(sum));
    }
    kernels.add_outer_product(panel.data(), indices.data(), values.data(), size, product.data());
    CHECK(std::equal(panel.begin(), panel.end(), updated.begin(),
                     [](float found, double wanted) { return found == Approx(wanted); }));
  });
}

TEST_CASE("a split's gain is the ratio of the best likelihoods, or a little more") {
  for_all_cases([](const kernels::Mixture& kernels, std::int64_t size, Random& random) {
    const Group groups[] = {{random, size}, {random, size}};
    const auto dispersions = draw(random, size, 0.05, 1);
    const float extra = size % 2 == 0 ? 0 : 0.002F;
    std::vector<float> gains(size);
    kernels.split_gains(groups[0].view(), groups[1].view(), dispersions.data(), extra, size,
                        gains.data());
    for (std::int64_t g = 0; g < size; ++g) {
      const auto loss_at = [&](double mean) {
        double loss = 0;
        for (const Group& group : groups) {
          const double dispersion = group.dispersion(g, dispersions[g]) + extra;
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
  for_all_cases([](const kernels::Mixture& kernels, std::int64_t size, Random& random) {
    constexpr float threshold = 9;
    const Group group(random, size);
    const auto parent = draw(random, size, 1e-4, 4e-3);
    const auto dispersions = draw(random, size, 0.05, 1);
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
