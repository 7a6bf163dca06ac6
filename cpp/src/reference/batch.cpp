// A batch moves a gene alike in every type, whereas a new type moves genes in its own cells only.
// So the sample is cut into small groups of like cells. What the groups share is taken as the
// batch's, and a group that still differs from its cells' clusters is of an unknown type.

#include "reference/batch.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/math.hpp"

namespace neurocensus::reference {
namespace {

/// The batch's own variable genes join the model's, since they mark types that it lacks.
constexpr std::int64_t num_own_genes = 500;
constexpr std::int64_t max_group_cells = 60;
constexpr std::int64_t min_group_cells = 3;
constexpr double distinct_cut = 0.3;
/// At this shift, a batch is taken as half foreign.
constexpr double half_foreign_shift = 0.2;
/// Log-likelihoods are trusted less, the greater the shift.
constexpr double heat_per_square_shift = 20;
/// A gene that the batch moves is unreliable: its variance gains this many squares of the move.
constexpr float distrust = 5;
constexpr std::int64_t shift_genes = 200;
constexpr float pseudocount = 0.02F;
/// A group's gene may be off by this factor, and then by so many standard errors.
constexpr double tolerated_fold = 1.5;
constexpr float tolerated_errors = 2.5F;
/// The excess that makes a group unknown grows with the shift. So does the share of its markers
/// that it must lack, since a known type in a new state keeps them, unless the excess is gross.
constexpr double excess_limit = 1.5;
constexpr double excess_per_square_shift = 60;
constexpr double lost_per_shift = 0.5;
constexpr double max_lost = 0.25;
constexpr double gross_excess = 20;
/// Below this diversity, a batch's effects cannot be told from a new type's markers. Then they
/// excuse nothing, and its shift widens the tolerated fold only so far.
constexpr double min_diversity = 0.15;
constexpr double max_unconfirmed_shift = 0.5;
/// A cluster that is this small, and so much commoner in its label than it was, is set aside.
constexpr double stray_cells = 25;
constexpr double stray_enrichment = 4;

double weighted_median(std::vector<std::pair<double, double>> values_and_weights) {
  std::sort(values_and_weights.begin(), values_and_weights.end());
  double left = 0;
  for (const auto& entry : values_and_weights) left += entry.second / 2;
  for (const auto& [value, weight] : values_and_weights) {
    left -= weight;
    if (left <= 0) return value;
  }
  return 0;
}

/// What the model expects of the mean of some cells, given their clusters.
struct Expectation {
  Floats means;
  Floats variances;  ///< Of one cell.
  float error = 0;   ///< The variance of observed less expected means, over that of one cell.
};

/// How a group departs from expectation, beyond noise.
struct Departure {
  double excess = 0;  ///< The sum of squares outside the tolerated fold, in variances.
  double lost = 0;    ///< The share of the expected markers that it lacks.
};

class BatchFit {
 public:
  BatchFit(const Model& model, const Indices& telling, const Indices& labels, SparseRows logs,
           const Floats& depths, const Runner& runner)
      : model_(model),
        labels_(labels),
        runner_(runner),
        kernels_(kernels_of(runner)),
        priors_(model.priors) {
    const CellList all = sequence<std::int64_t>(logs.num_cells());
    logs = without_unused(std::move(logs));
    take_logs(logs, depths, model.typical_depth, runner);
    const Indices own = variable_genes(logs, num_own_genes, runner);
    std::set_union(telling.begin(), telling.end(), own.begin(), own.end(),
                   std::back_inserter(genes_));
    groups_ = subdivide(
                  logs, {all},
                  [](const Cut& cut) {
                    return cut.cells > max_group_cells ||
                           (cut.explained > distinct_cut && cut.smaller >= min_group_cells);
                  },
                  runner)
                  .front();
    logs_ = submatrix(logs, all, genes_);
    observed_ = observed_profiles(logs_, groups_, runner);
    unknown_.resize(groups_.size());

    // Covariation is left out at first: a shift along it would pass for another type.
    clusters_.assign(all.size(), unassigned);
    expect_depths(depths);
    clusters_ = classifier(means_, priors_, 0).best(logs_, runner);
    expect_depths(depths);
    measure_shift();
    set_strays_aside();
    clusters_ = classifier(means_, priors_, 1 - foreignness()).best(logs_, runner);
    // One round only: more let close types drift into each other.
    find_unknown(false);
    fit_effects();
    clusters_ = classifier(means_, priors_, 1 - foreignness()).best(logs_, runner);
    measure_shift();
    find_unknown(true);
  }

  [[nodiscard]] Batch result() const {
    Table means = means_;
    std::vector<double> priors = priors_;
    Indices nearest = clusters_;
    for (std::size_t j = 0; j < groups_.size(); ++j) {
      if (!unknown_[j]) continue;
      means.push_back(observed_.means[j]);
      priors.push_back(static_cast<double>(groups_[j].size()) /
                       static_cast<double>(nearest.size()));
      for (const std::int64_t cell : groups_[j]) nearest[cell] = unassigned;
    }
    return {genes_, classifier(means, priors, 1 - foreignness()), shift_, {}, nearest};
  }

 private:
  /// Zeroes the counts of genes that the model leaves out.
  [[nodiscard]] SparseRows without_unused(SparseRows rows) const {
    for (std::size_t i = 0; i < rows.values.size(); ++i) {
      if (model_.depth_weights[rows.genes[i]] == 0) rows.values[i] = 0;
    }
    return rows;
  }

  /// From 0 for cells like the training cells to 1 for another study's.
  [[nodiscard]] double foreignness() const {
    return shift_ * shift_ / (shift_ * shift_ + half_foreign_shift * half_foreign_shift);
  }

  [[nodiscard]] Floats scaled_counts(Floats logs) const {
    kernels_.expm1(logs.data(), 1, length(logs), logs.data());
    return logs;
  }

  [[nodiscard]] Floats logs_of(Floats counts, double factor = 1) const {
    kernels_.log1p(counts.data(), static_cast<float>(factor), length(counts), counts.data());
    return counts;
  }

  [[nodiscard]] Classifier classifier(const Table& means, std::vector<double> priors,
                                      double covariation) const {
    // Another study has its own mixture of types.
    std::map<std::int32_t, double> shares;
    for (std::size_t k = 0; k < labels_.size(); ++k) shares[labels_[k]] += model_.priors[k];
    for (std::size_t k = 0; k < labels_.size(); ++k) {
      priors[k] *= portable::exp(
          -foreignness() * portable::log(shares[labels_[k]] * static_cast<double>(shares.size())));
    }
    Floats variances = average(plain_.variances, model_.priors);
    Floats moves = average(means_, model_.priors);
    add_scaled(moves, -1, average(plain_.means, model_.priors));
    for (std::size_t g = 0; g < moves.size(); ++g) variances[g] += distrust * moves[g] * moves[g];
    auto result = Classifier::of(model_, genes_, means, variances, covariation, runner_);
    result.calibrate(model_.variation.temperature + heat_per_square_shift * shift_ * shift_,
                     priors);
    return result;
  }

  void expect_depths(Floats ratios) {
    for (std::size_t i = 0; i < ratios.size(); ++i) {
      ratios[i] /= static_cast<float>(clusters_[i] < 0 ? model_.typical_depth
                                                       : cluster_depth(model_, clusters_[i]));
    }
    plain_ = expected_profiles(model_, genes_, quantile(ratios, 0.5), runner_);
    means_ = plain_.means;
  }

  [[nodiscard]] Expectation expect(const CellList& cells, const Table& means) const {
    std::vector<double> shares(means.size());
    for (const std::int64_t cell : cells) {
      shares[clusters_[cell]] += 1 / static_cast<double>(cells.size());
    }
    double error = 1 / static_cast<double>(cells.size());
    for (std::int64_t k = 0; k < length(shares); ++k) {
      error += shares[k] * shares[k] / cluster_size(model_, k);
    }
    return {average(means, shares), average(plain_.variances, shares), static_cast<float>(error)};
  }

  /// The median over labels of the spread of their well-expressed genes' log ratios, less noise.
  void measure_shift() {
    constexpr double median_of_squared_normal = 0.455;
    std::map<std::int32_t, CellList> by_label;
    for (std::int64_t cell = 0; cell < length(clusters_); ++cell) {
      by_label[labels_[clusters_[cell]]].push_back(cell);
    }
    std::vector<std::pair<double, double>> spreads;
    for (const auto& [label, cells] : by_label) {
      const Expectation expected = expect(cells, plain_.means);
      const Floats seen = observed_profiles(logs_, {cells}, runner_).means[0];
      const Floats middle = average({seen, expected.means}, {1, 1});
      Floats squares;
      Floats noises;
      for (const std::int32_t g : highest(middle, std::min(shift_genes, length(genes_) / 2))) {
        const double ratio = portable::log((portable::exp(seen[g]) - 1 + pseudocount) /
                                           (portable::exp(expected.means[g]) - 1 + pseudocount));
        const double slope = 1 - portable::exp(-middle[g]) + pseudocount;
        squares.push_back(static_cast<float>(ratio * ratio));
        noises.push_back(
            static_cast<float>(expected.variances[g] * expected.error / (slope * slope)));
      }
      spreads.emplace_back(
          quantile(squares, 0.5) / median_of_squared_normal - quantile(noises, 0.5),
          std::sqrt(static_cast<double>(cells.size())));
    }
    shift_ = std::sqrt(std::max(weighted_median(spreads), 0.0));
  }

  [[nodiscard]] Departure departure(std::int64_t group, const Table& means, const Floats& centre,
                                    double shift) const {
    const Expectation expected = expect(groups_[group], means);
    const double fold = tolerated_fold * portable::exp(shift);
    Floats counts = scaled_counts(expected.means);
    const Floats low = logs_of(counts, 1 / fold);
    for (float& count : counts) count += pseudocount;
    const Floats high = logs_of(counts, fold);
    Departure result;
    double markers = 1e-9;
    for (std::size_t g = 0; g < genes_.size(); ++g) {
      const float seen = observed_.means[group][g];
      const float variance = std::max(expected.variances[g], observed_.variances[group][g]);
      const float noise = tolerated_errors * std::sqrt(variance * expected.error);
      const float outside = std::max({seen - high[g] - noise, low[g] - seen - noise, 0.0F});
      result.excess += outside * outside / (variance + 2 * variance_floor);
      const float marked = std::max(expected.means[g] - centre[g], 0.0F);
      markers += marked * marked;
      result.lost += marked * std::clamp(expected.means[g] - seen - noise, 0.0F, marked);
    }
    result.lost /= markers;
    return result;
  }

  /// A few odd cells under a label are often contaminants, and would hide a type that the model
  /// lacks. If many new cells take after them, those are judged by the rest of the label.
  void set_strays_aside() {
    std::vector<double> cells(priors_.size());
    std::map<std::int32_t, std::pair<double, double>> totals;
    for (const std::int32_t k : clusters_) ++cells[k];
    for (std::size_t k = 0; k < cells.size(); ++k) {
      totals[labels_[k]].first += cells[k];
      totals[labels_[k]].second += priors_[k];
    }
    for (std::int64_t k = 0; k < length(cells); ++k) {
      const auto [label_cells, label_prior] = totals[labels_[k]];
      const double expected = label_cells * priors_[k] / label_prior;
      if (cluster_size(model_, k) < stray_cells && cells[k] > stray_enrichment * (expected + 1)) {
        priors_[k] = 1e-200;
      }
    }
  }

  /// How much the groups differ in the ways that their clusters do, over how much the model's
  /// clusters differ.
  [[nodiscard]] double diversity() const {
    const auto covariance = [&](Table first, const Table& second,
                                const std::vector<double>& shares) {
      const Floats centre = average(first, shares);
      double sum = 0;
      for (std::size_t k = 0; k < shares.size(); ++k) {
        add_scaled(first[k], -1, centre);
        sum += shares[k] * kernels_.dot(first[k].data(), second[k].data(), length(centre));
      }
      return sum;
    };
    Table expected;
    std::vector<double> shares;
    for (const CellList& group : groups_) {
      expected.push_back(expect(group, plain_.means).means);
      shares.push_back(static_cast<double>(group.size()) / static_cast<double>(clusters_.size()));
    }
    return covariance(expected, observed_.means, shares) /
           std::max(covariance(plain_.means, plain_.means, model_.priors), 1e-3);
  }

  /// Unless the batch's effects are `fitted` and confirmed, they add to each group's excess.
  void find_unknown(bool fitted) {
    const bool confirmed = diversity() >= min_diversity;
    const Table& means = confirmed ? means_ : plain_.means;
    const Floats centre = average(means, balanced_weights(model_));
    const double shift = confirmed ? shift_ : std::min(shift_, max_unconfirmed_shift);
    const double allowance = confirmed && fitted ? 1 : 2;
    const double limit = excess_limit + allowance * excess_per_square_shift * shift_ * shift_;
    const double least_lost = confirmed ? std::min(lost_per_shift * shift_, max_lost) : 0;
    runner_.for_each(length(groups_), [&](std::int64_t j, int) {
      if (length(groups_[j]) < min_group_cells) return;
      const auto [excess, lost] = departure(j, means, centre, shift);
      unknown_[j] = static_cast<char>(excess > (lost >= least_lost ? 1 : gross_excess) * limit);
    });
  }

  /// Gives each gene a factor, and a background such as ambient RNA leaves in every type.
  void fit_effects() {
    constexpr int newton_steps = 3;
    std::map<std::int32_t, double> label_cells;
    for (const std::int32_t cluster : clusters_) ++label_cells[labels_[cluster]];
    std::vector<double> weights;
    Table seen;
    Table expected;
    Floats noise(genes_.size());
    double total = 0;
    for (std::size_t j = 0; j < groups_.size(); ++j) {
      if (unknown_[j]) continue;
      double& weight = weights.emplace_back();
      for (const std::int64_t cell : groups_[j]) {
        weight += 1 / std::sqrt(label_cells[labels_[clusters_[cell]]]);
      }
      total += weight;
      const Expectation expectation = expect(groups_[j], plain_.means);
      add_scaled(noise, weight * weight * expectation.error, expectation.variances);
      seen.push_back(observed_.means[j]);
      expected.push_back(scaled_counts(expectation.means));
    }
    if (weights.empty() || shift_ == 0) return;
    const Floats target = average(seen, weights);
    const double prior_spread = 1.5 * foreignness() * shift_;
    const double prior_precision = 1 / (prior_spread * prior_spread + 1e-6);
    Floats factors(genes_.size(), 1);
    for (int step = 0; step < newton_steps; ++step) {
      Table counts = expected;
      Table slopes = expected;
      for (std::size_t j = 0; j < counts.size(); ++j) {
        for (std::size_t g = 0; g < factors.size(); ++g) {
          counts[j][g] *= factors[g];
          slopes[j][g] = counts[j][g] / (1 + counts[j][g]);
        }
        counts[j] = logs_of(counts[j]);
      }
      const Floats reached = average(counts, weights);
      const Floats slope = average(slopes, weights);
      for (std::size_t g = 0; g < factors.size(); ++g) {
        const double precision = 1 / (noise[g] / (total * total) + 1e-6);
        const double gradient = precision * slope[g] * (target[g] - reached[g]) -
                                prior_precision * portable::log(factors[g]);
        const double change = gradient / (precision * slope[g] * slope[g] + prior_precision);
        factors[g] *= static_cast<float>(portable::exp(std::clamp(change, -1.0, 1.0)));
      }
    }
    for (Floats& row : seen) row = scaled_counts(row);
    Floats background(genes_.size());
    runner_.for_each(length(genes_), [&](std::int64_t g, int) {
      std::vector<std::pair<double, double>> gaps;
      for (std::size_t j = 0; j < seen.size(); ++j) {
        gaps.emplace_back(seen[j][g] - factors[g] * expected[j][g], weights[j]);
      }
      background[g] =
          static_cast<float>(foreignness() * std::max(weighted_median(std::move(gaps)), 0.0));
    });
    for (std::size_t k = 0; k < means_.size(); ++k) {
      Floats counts = scaled_counts(plain_.means[k]);
      for (std::size_t g = 0; g < counts.size(); ++g) {
        counts[g] = counts[g] * factors[g] + background[g];
      }
      means_[k] = logs_of(counts);
    }
  }

  const Model& model_;
  const Indices& labels_;
  const Runner& runner_;
  kernels::Reference kernels_;
  std::vector<double> priors_;
  Indices genes_;
  SparseRows logs_;
  std::vector<CellList> groups_;
  Profiles observed_;          ///< Of each group.
  std::vector<char> unknown_;  ///< For each group.
  Profiles plain_;             ///< Of each cluster, at this batch's depth.
  Table means_;                ///< The same, with the batch's effects.
  Indices clusters_;           ///< Of each cell.
  double shift_ = 0;
};

Floats count_factors(const Model& model, const SparseRows& sample, const Floats& depths,
                     const Indices& clusters) {
  constexpr float prior_counts = 8;
  Floats seen(model.num_genes, prior_counts);
  Floats expected = seen;
  Floats cluster_depths(model.num_clusters());
  for (std::int64_t cell = 0; cell < sample.num_cells(); ++cell) {
    if (clusters[cell] == unassigned) continue;
    cluster_depths[clusters[cell]] += depths[cell];
    const Row row = sample.row(cell);
    for (std::int64_t i = 0; i < row.size; ++i) seen[row.genes[i]] += row.values[i];
  }
  for (std::int64_t k = 0; k < model.num_clusters(); ++k) {
    for (std::int64_t g = 0; g < model.num_genes; ++g) {
      expected[g] += cluster_depths[k] * model.means[k * model.num_genes + g];
    }
  }
  for (std::int64_t g = 0; g < model.num_genes; ++g) {
    seen[g] = std::max(seen[g] / expected[g], 1.0F);
  }
  return seen;
}

}  // namespace

Batch fit_batch(const Model& model, const Indices& telling, const Indices& labels,
                const SparseRows& sample, const Floats& depths, const Runner& runner) {
  Batch batch = BatchFit(model, telling, labels, sample, depths, runner).result();
  batch.factors = count_factors(model, sample, depths, batch.nearest);
  return batch;
}

}  // namespace neurocensus::reference
