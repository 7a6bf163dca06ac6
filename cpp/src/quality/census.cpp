#include "quality/census.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// No droplet with fewer molecules than this is a cell, once a batch is known to be unfiltered.
constexpr float min_cell_counts = 100;
/// A batch is unfiltered if most barcodes lie this far below its cells, and are all alike.
constexpr float min_drop = 10;
constexpr double max_soup_surprise = 1;
/// Standard deviations by which a cell is unlike the soup.
constexpr double min_surprise = 6;
constexpr std::int64_t soup_sample = 20000;
/// The soup is mixed with this share of an even spread, for genes that its sample missed.
constexpr double even_share = 0.02;

/// The terms of a barcode's surprise: x ln(1 + (x - 1)/(2 mean)) for each gene seen twice or more,
/// which is large when counts pile up in genes that the soup lacks.
double surprise_term(double count, double mean) {
  return count > 1 ? count * portable::log(1 + (count - 1) / (2 * mean)) : 0;
}

Pass::Work prepare_census(const Arrays& tables, const Runner& /*runner*/) {
  return [&tables](const PassCells& cells) {
    const auto& soup = tables.get<float>("soup");
    Arrays outputs;
    const Census census(tables, cells, outputs);
    auto& surprises = outputs.put("surprise", std::vector<float>(cells.size()));
    cells.for_each([&](std::int64_t i, Row row, int) {
      census.count(i, row);
      double total = 0;
      for (std::int64_t j = 0; j < row.size; ++j) {
        total += soup[row.genes[j]] > 0 ? row.values[j] : 0;
      }
      double sum = 0;
      for (std::int64_t j = 0; j < row.size; ++j) {
        if (soup[row.genes[j]] > 0) sum += surprise_term(row.values[j], total * soup[row.genes[j]]);
      }
      surprises[i] = static_cast<float>(sum);
    });
    return outputs;
  };
}

/// The mean and the standard deviation of the surprise in a droplet of soup, by its total.
class Expectation {
 public:
  explicit Expectation(std::vector<float> soup) {
    std::sort(soup.begin(), soup.end());
    soup.erase(soup.begin(), std::upper_bound(soup.begin(), soup.end(), 0.0F));
    // NOLINTNEXTLINE(bugprone-float-loop-counter): only the ratio of the steps matters.
    for (double total = 1; total < 1e6; total *= step) {
      double mean = 0;
      double variance = 0;
      // Genes within a twentieth of each other are taken together.
      for (auto first = soup.begin(); first != soup.end();) {
        const auto last = std::upper_bound(first, soup.end(), *first * 1.05F);
        const auto [one, spread] = moments(total * first[(last - first) / 2]);
        mean += static_cast<double>(last - first) * one;
        variance += static_cast<double>(last - first) * spread;
        first = last;
      }
      table_.emplace_back(mean, variance);
    }
  }

  [[nodiscard]] double score(double total, double surprise) const {
    const double place =
        std::min(portable::log(std::max(total, 1.0)) / portable::log(step), length(table_) - 1.001);
    const auto [low, high] =
        std::tie(table_[static_cast<int>(place)], table_[static_cast<int>(place) + 1]);
    const double share = place - std::floor(place);
    return (surprise - low.first - share * (high.first - low.first)) /
           std::sqrt(low.second + share * (high.second - low.second) + 4);
  }

 private:
  static constexpr double step = 1.25;

  static std::pair<double, double> moments(double mean) {
    if (mean > 50) return {surprise_term(mean, mean), 0.55 * mean};
    double mass = portable::exp(-mean);
    double sum = 0;
    double squares = 0;
    for (int x = 1; x < 3 * mean + 12; ++x) {
      const double term = surprise_term(x, mean);
      mass *= mean / x;
      sum += mass * term;
      squares += mass * term * term;
    }
    return {sum, squares - sum * sum};
  }

  std::vector<std::pair<double, double>> table_;
};

/// The depth of a typical cell: that of the barcode holding the middle count, among the barcodes
/// that stand far above most. 0 if none do.
float cell_depth(std::vector<float> depths) {
  std::sort(depths.begin(), depths.end());
  const float least = std::max(min_drop * depths[depths.size() / 2], min_cell_counts);
  const auto first = std::lower_bound(depths.begin(), depths.end(), least);
  if (depths.end() - first < 10) return 0;
  // The deepest hundredth, and at least five, could be anything.
  auto last = depths.end() - std::max<std::ptrdiff_t>(5, (depths.end() - first) / 100);
  for (double left = std::accumulate(first, last, 0.0) / 2; left > 0;) left -= *--last;
  return *last;
}

std::vector<float> shares_of(const SparseRows& sample, const std::vector<float>& used) {
  std::vector<double> counts(used.size());
  for (std::size_t i = 0; i < sample.genes.size(); ++i) {
    if (used[sample.genes[i]] > 0) counts[sample.genes[i]] += sample.values[i];
  }
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  std::vector<float> shares(used.size());
  for (std::size_t g = 0; g < used.size(); ++g) {
    if (used[g] > 0) {
      shares[g] =
          static_cast<float>((1 - even_share) * counts[g] / total + even_share / length(used));
    }
  }
  return shares;
}

/// Flags one batch's empty droplets, and returns its soup if it has one.
std::vector<float> call_batch(const Dataset& data, const CellList& barcodes, Arrays tables,
                              Quality& quality, const Runner& runner) {
  const auto depths = pick(data.cells.depths, barcodes);
  const float typical = cell_depth(depths);
  if (typical == 0) return {};
  CellList shallow;
  for (const std::int64_t cell : barcodes) {
    if (data.cells.depths[cell] < typical / min_drop) shallow.push_back(cell);
  }
  // Most of the soup is in its fuller droplets.
  const float ambient = quantile(pick(data.cells.depths, shallow), 0.99);
  auto soup = shares_of(data.counts->fetch(draw(shallow, soup_sample, 0, 0), runner.nested()),
                        data.depth_weights);
  tables.put("soup", soup);
  GroupSums none;
  const Arrays outputs =
      data.counts->run({census_pass, std::move(tables)}, barcodes, {}, none, runner.nested());
  Census::record(outputs, barcodes, quality);
  const Expectation expectation(soup);
  std::vector<double> scores;
  std::vector<double> of_soup;
  for (std::size_t i = 0; i < barcodes.size(); ++i) {
    scores.push_back(
        expectation.score(quality.counts[barcodes[i]], outputs.get<float>("surprise")[i]));
    if (depths[i] <= ambient && depths[i] >= ambient / 4) of_soup.push_back(scores[i]);
  }
  if (quantile(of_soup, 0.5) > max_soup_surprise) return {};
  // Cells can be just like the soup, which comes from them.
  const float surely_cell = std::clamp(5 * ambient, typical / min_drop, typical / 4);
  const double limit =
      min_surprise * std::max(1.0, quantile(of_soup, 0.84) - quantile(of_soup, 0.5));
  for (std::size_t i = 0; i < barcodes.size(); ++i) {
    const bool unlike =
        depths[i] > ambient && quality.counts[barcodes[i]] >= min_cell_counts && scores[i] > limit;
    if (!unlike && depths[i] < surely_cell) quality.flags[barcodes[i]] = Flag::empty;
  }
  return soup;
}

}  // namespace

const Pass::Kind census_pass{"census", prepare_census};

void Census::add_tables(Arrays& tables, const std::vector<float>& depth_weights,
                        const std::vector<std::uint8_t>& mitochondrial) {
  auto& kinds = tables.put<std::int32_t>("kinds", {});
  for (std::int32_t g = 0; g < length(depth_weights); ++g) {
    kinds.push_back(!mitochondrial.empty() && mitochondrial[g] != 0 ? 1
                    : depth_weights[g] > 0                          ? -1
                                                                    : 0);
  }
}

void Census::record(const Arrays& outputs, const CellList& cells, Quality& quality) {
  const auto& census = outputs.get<float>("census");
  for (std::size_t i = 0; i < cells.size(); ++i) {
    quality.counts[cells[i]] = census[3 * i];
    quality.mitochondrial[cells[i]] = census[3 * i + 1];
    quality.genes[cells[i]] = static_cast<std::int32_t>(census[3 * i + 2]);
  }
}

Census::Census(const Arrays& tables, const PassCells& cells, Arrays& outputs)
    : kinds_(&tables.get<std::int32_t>("kinds")),
      outputs_(&outputs.put("census", std::vector<float>(3 * cells.size()))),
      kernels_(kernels::select<kernels::Mixture>(cells.runner.instruction_set())) {}

void Census::count(std::int64_t i, Row row) const {
  kernels_.census(kinds_->data(), row.genes, row.values, row.size, outputs_->data() + 3 * i);
}

std::vector<float> call_cells(Dataset& data, const std::vector<std::uint8_t>& mitochondrial,
                              Quality& quality, const Runner& runner) {
  Arrays tables;
  Census::add_tables(tables, data.depth_weights, mitochondrial);
  std::vector<CellList> batches(std::max(data.num_batches(), 1));
  for (const std::int64_t cell : data.used) {
    batches[std::max(data.cells.batch(cell), 0)].push_back(cell);
  }
  std::vector<float> rates;
  for (const CellList& barcodes : batches) {
    if (barcodes.empty()) continue;
    const auto soup = call_batch(data, barcodes, tables, quality, runner);
    rates.resize(std::max(rates.size(), soup.size()));
    for (std::size_t g = 0; g < soup.size(); ++g) rates[g] += soup[g];
  }
  if (rates.empty()) return rates;
  for (const std::int64_t cell : data.used) {
    if (quality.flags[cell] == Flag::empty) data.cells.depths[cell] = 0;
  }
  data.take_stock();
  const double depth =
      std::inner_product(rates.begin(), rates.end(), data.depth_weights.begin(), 0.0);
  for (float& rate : rates) rate /= static_cast<float>(depth);
  return rates;
}

}  // namespace neurocensus
