#include "reference/classifier.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/embedding.hpp"
#include "runtime/math.hpp"

namespace neurocensus::reference {
namespace {

/// Vectors v such that I - sum v v' is the inverse of I + sum l l', for the factors l.
Table inverse_terms(Table factors, const kernels::Reference& kernels) {
  for (std::size_t r = 0; r < factors.size(); ++r) {
    const Floats factor = factors[r];
    Floats& term = factors[r];
    for (std::size_t before = 0; before < r; ++before) {
      add_scaled(term, -kernels.dot(factors[before].data(), factor.data(), length(term)),
                 factors[before]);
    }
    const float norm =
        std::sqrt(1 + std::max(kernels.dot(term.data(), factor.data(), length(term)), 0.0F));
    for (float& value : term) value /= norm;
  }
  return factors;
}

}  // namespace

Classifier Classifier::of(const Model& model, const Indices& genes, const Table& means,
                          const Floats& variances, double covariation, const Runner& runner) {
  const auto kernels = kernels_of(runner);
  const std::int64_t size = length(genes);
  // In standard deviations, the floor leaves genes with a mean variance of `noise`.
  Floats scales(size);
  double noise = 0.01;
  for (std::int64_t g = 0; g < size; ++g) {
    scales[g] = 1 / std::sqrt(variances[g] + variance_floor);
    noise += variances[g] * scales[g] * scales[g] / static_cast<double>(size);
  }
  const Floats& loadings = model.variation.loadings;
  Table factors(loadings.empty() || covariation == 0 ? 0 : Variation::num_factors, Floats(size));
  for (std::int64_t r = 0; r < length(factors); ++r) {
    for (std::int64_t g = 0; g < size; ++g) {
      factors[r][g] = static_cast<float>(loadings[genes[g] * Variation::num_factors + r] *
                                         covariation / std::sqrt(noise));
    }
  }
  const Table terms = inverse_terms(std::move(factors), kernels);
  // Scores are relative to a central profile, which keeps them within single precision.
  const Floats centre = average(means, std::vector<double>(means.size(), 1));
  const std::int64_t width = round_up(length(means), kernels::padding);
  Classifier result{Floats(size * width), Floats(means.size())};
  runner.for_ranges(
      length(means), kernels::padding, [&](std::int64_t begin, std::int64_t end, int) {
        for (std::int64_t k = begin; k < end; ++k) {
          Floats standard(size);
          for (std::int64_t g = 0; g < size; ++g) {
            standard[g] = (means[k][g] - centre[g]) * scales[g];
          }
          Floats weights = standard;
          for (const Floats& term : terms) {
            add_scaled(weights, -kernels.dot(term.data(), standard.data(), size), term);
          }
          double offset = 0;
          for (std::int64_t g = 0; g < size; ++g) {
            const double weight = weights[g] * scales[g] / noise;
            result.weights[g * width + k] = static_cast<float>(weight);
            offset -= weight * (means[k][g] + centre[g]) / 2;
          }
          result.offsets[k] = static_cast<float>(offset);
        }
      });
  return result;
}

Classifier Classifier::of(const Model& model, const Indices& genes, const Runner& runner) {
  const Profiles expected = expected_profiles(model, genes, 1, runner);
  return of(model, genes, expected.means, average(expected.variances, model.priors), 1, runner);
}

void Classifier::calibrate(double temperature, const std::vector<double>& priors) {
  for (float& weight : weights) weight /= static_cast<float>(temperature);
  for (std::size_t k = 0; k < offsets.size(); ++k) {
    offsets[k] = static_cast<float>(offsets[k] / temperature + portable::log(priors[k]));
  }
}

Indices Classifier::best(const SparseRows& logs, const Runner& runner) const {
  Indices found(logs.num_cells());
  runner.for_ranges(logs.num_cells(), 64, [&](std::int64_t begin, std::int64_t end, int) {
    Floats scores;
    for (std::int64_t i = begin; i < end; ++i) {
      score(weights, offsets, logs.row(i), scores, runner);
      found[i] = argmax(scores);
    }
  });
  return found;
}

void score(const Floats& weights, const Floats& offsets, Row logs, Floats& scores,
           const Runner& runner) {
  scores.resize(round_up(length(offsets), kernels::padding));
  kernels::select<kernels::Embedding>(runner.instruction_set())
      .combine_rows(logs.genes, logs.values, logs.size, weights.data(), length(scores),
                    scores.data());
  scores.resize(offsets.size());
  add_scaled(scores, 1, offsets);
}

void softmax(Floats& scores) {
  constexpr float negligible = -20;
  const float top = scores[argmax(scores)];
  float total = 0;
  for (float& value : scores) {
    value = value - top > negligible ? static_cast<float>(portable::exp(value - top)) : 0;
    total += value;
  }
  for (float& value : scores) value /= total;
}

Floats by_label(const Floats& probabilities, const Indices& labels) {
  Floats sums(*std::max_element(labels.begin(), labels.end()) + 1);
  for (std::size_t k = 0; k < labels.size(); ++k) sums[labels[k]] += probabilities[k];
  return sums;
}

std::int32_t argmax(const Floats& values) {
  return static_cast<std::int32_t>(std::max_element(values.begin(), values.end()) - values.begin());
}

}  // namespace neurocensus::reference
