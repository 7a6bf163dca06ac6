#include "paper/scaled.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>

#include "kernels/dispatch.hpp"

namespace neurocensus::paper {
namespace {

/// By cell and by gene.
constexpr double bytes_per_count = 16;
constexpr std::int64_t cells_per_fetch = 2048;
constexpr std::int64_t cells_per_task = 128;

void check_memory(const Dataset& data, const CellList& cells, std::int64_t max_memory,
                  const Runner& runner) {
  if (max_memory == 0) return;
  const SparseRows some = data.counts->fetch(draw(cells, cells_per_fetch, 0, 0), runner.nested());
  const double bytes = bytes_per_count * static_cast<double>(some.values.size()) *
                       static_cast<double>(cells.size()) / static_cast<double>(some.num_cells());
  if (bytes > static_cast<double>(max_memory)) {
    throw std::invalid_argument("The paper preset holds all counts in memory, about " +
                                std::to_string(static_cast<std::int64_t>(bytes / 1e6) + 1) +
                                " MB here. Raise the memory limit, or use the standard preset.");
  }
}

/// Calls `body(cell, gene, value, thread)` for each count, whose gene and value it may change.
template <class Body>
void for_each_count(SparseRows& rows, const Runner& runner, const Body& body) {
  runner.for_ranges(rows.num_cells(), cells_per_task, [&](auto begin, auto end, int thread) {
    for (auto cell = begin; cell < end; ++cell) {
      for (auto i = rows.offsets[cell]; i < rows.offsets[cell + 1]; ++i) {
        body(cell, rows.genes[i], rows.values[i], thread);
      }
    }
  });
}

/// Scales each cell to the mean total, which it returns. Genes that are not in use become zero.
double scale(SparseRows& rows, const Dataset& data, const Runner& runner) {
  std::vector<double> totals(rows.num_cells());
  runner.for_ranges(rows.num_cells(), cells_per_task, [&](auto begin, auto end, int) {
    for (auto cell = begin; cell < end; ++cell) {
      double total = 0;
      for (auto i = rows.offsets[cell]; i < rows.offsets[cell + 1]; ++i) {
        if (data.depth_weights[rows.genes[i]] == 0) rows.values[i] = 0;
        total += rows.values[i];
      }
      totals[cell] = total;
    }
  });
  const double mean_total =
      std::accumulate(totals.begin(), totals.end(), 0.0) / static_cast<double>(totals.size());
  for_each_count(rows, runner, [&](auto cell, auto, float& value, int) {
    const double scaled = value / totals[cell] * mean_total;
    if (value > 0) value = static_cast<float>(std::max((scaled + 0x1p32) - 0x1p32, 0x1p-20));
  });
  return mean_total;
}

/// What each gene would gain if every cell had its own mean; minus infinity if it has no counts.
std::vector<double> saturated_gains(SparseRows& rows, const LeastLosses& losses,
                                    const Runner& runner) {
  struct Tally {
    double sum = 0;
    std::int64_t loss = 0;
  };
  std::vector<std::vector<Tally>> parts(runner.num_threads(), std::vector<Tally>(rows.num_genes));
  for_each_count(rows, runner, [&](auto, auto gene, float value, int thread) {
    parts[thread][gene].sum += value;
    parts[thread][gene].loss += losses(value);
  });
  std::vector<double> sums(rows.num_genes);
  std::vector<double> gains(rows.num_genes);
  for (const auto& part : parts) {
    for (std::int64_t g = 0; g < rows.num_genes; ++g) {
      sums[g] += part[g].sum;
      gains[g] -= LeastLosses::unit * static_cast<double>(part[g].loss);
    }
  }
  const auto kernels = kernels::select<kernels::Paper>(runner.instruction_set());
  const auto pooled = likelihoods(sums, static_cast<double>(rows.num_cells()), kernels);
  for (std::int64_t g = 0; g < rows.num_genes; ++g) {
    gains[g] = sums[g] > 0 ? gains[g] - pooled[g] : no_gain;
  }
  return gains;
}

}  // namespace

Scaled::Scaled(const Dataset& data, std::int64_t max_memory, const Runner& runner)
    : cells(data.used) {
  check_memory(data, cells, max_memory, runner);
  rows = data.counts->fetch(cells, runner.nested());
  mean_total = scale(rows, data, runner);
  const auto bounds = saturated_gains(rows, least_losses, runner);
  for (std::int32_t g = 0; g < data.num_genes(); ++g) {
    if (bounds[g] > no_gain) genes.push_back(g);
  }
  std::stable_sort(genes.begin(), genes.end(),
                   [&](auto i, auto j) { return bounds[i] > bounds[j]; });
  std::vector<std::int32_t> slots(bounds.size());
  for (std::int32_t slot = 0; slot < num_genes(); ++slot) {
    slots[genes[slot]] = slot;
    gain_bounds.push_back(bounds[genes[slot]]);
  }
  for_each_count(rows, runner, [&](auto, std::int32_t& gene, auto, int) { gene = slots[gene]; });
  rows.num_genes = num_genes();
}

void Scaled::move_cells(const std::vector<Transfer>& transfers, double* sums) const {
  constexpr std::int64_t line = 16;  // Entries in a cache line.
  for (std::size_t t = 0; t < transfers.size(); ++t) {
    const Row row = rows.row(transfers[t].cell);
    const Row next = rows.row(transfers[std::min(t + 1, transfers.size() - 1)].cell);
    const double sign = transfers[t].sign;
    std::int64_t i = 0;
    for (; i + line <= row.size; i += line) {
      const std::int64_t ahead = std::min(i, next.size);
      __builtin_prefetch(next.genes + ahead);
      __builtin_prefetch(next.values + ahead);
#pragma GCC unroll 16
      for (auto j = i; j < i + line; ++j) sums[row.genes[j]] += sign * row.values[j];
    }
    for (; i < row.size; ++i) sums[row.genes[i]] += sign * row.values[i];
  }
}

std::vector<double> likelihoods(const std::vector<double>& sums, double cells,
                                const kernels::Paper& kernels) {
  std::vector<double> result(sums.size());
  kernels.update_likelihoods(sums.data(), cells, static_cast<std::int64_t>(sums.size()),
                             result.data(), std::vector<double>(sums.size()).data());
  return result;
}

std::vector<std::int32_t> largest(const double* gains, std::int64_t size, std::int32_t count,
                                  const kernels::Paper& kernels) {
  // Lay the gains out in rows. No column whose maximum is below `count` others needs a look.
  const std::int64_t width = std::min(size, (std::int64_t{count} / 16 + 1) * 32);
  std::vector<double> maxima(gains, gains + width);
  for (std::int64_t i = width; i < size; i += width) {
    kernels.raise_to(&gains[i], std::min(width, size - i), maxima.data());
  }
  auto ranked = maxima;
  const auto least = ranked.begin() + std::min<std::ptrdiff_t>(count, width) - 1;
  std::nth_element(ranked.begin(), least, ranked.end(), std::greater<>());
  std::vector<std::int32_t> order;
  for (std::int64_t column = 0; column < width; ++column) {
    if (maxima[column] < *least) continue;
    for (auto i = column; i < size; i += width) {
      if (gains[i] >= *least) order.push_back(static_cast<std::int32_t>(i));
    }
  }
  if (static_cast<std::size_t>(count) < order.size()) {
    std::nth_element(order.begin(), order.begin() + count, order.end(), [&](auto i, auto j) {
      return gains[i] != gains[j] ? gains[i] > gains[j] : i < j;
    });
    order.resize(count);
  }
  std::sort(order.begin(), order.end());
  return order;
}

LogTerms::LogTerms(const std::vector<double>& sums, double cells, const kernels::Paper& kernels)
    : log_p(sums.size()) {
  std::vector<double> zero_terms(sums.size());
  kernels.log_terms(sums.data(), cells, static_cast<std::int64_t>(sums.size()), log_p.data(),
                    zero_terms.data());
  zero_term = std::accumulate(zero_terms.begin(), zero_terms.end(), 0.0);
}

}  // namespace neurocensus::paper
