#include "paper/scaled.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>

#include "counts/row_source.hpp"

namespace neurocensus::paper {
namespace {

/// By cell and by gene.
constexpr double bytes_per_count = 16;
constexpr std::int64_t cells_per_fetch = 2048;
constexpr std::int64_t cells_per_task = 128;

void check_memory(const Dataset& data, const CellList& cells, std::int64_t max_memory,
                  const Runner& runner) {
  if (max_memory == 0) return;
  const Sample some = data.counts->fetch(draw(cells, cells_per_fetch, 0, 0), runner.nested());
  const double bytes = bytes_per_count * static_cast<double>(some.values.size()) *
                       static_cast<double>(cells.size()) / static_cast<double>(some.num_cells());
  if (bytes > static_cast<double>(max_memory)) {
    throw std::invalid_argument("The paper preset holds all counts in memory, about " +
                                std::to_string(static_cast<std::int64_t>(bytes / 1e6) + 1) +
                                " MB here. Raise the memory limit, or use the standard preset.");
  }
}

}  // namespace

Scaled::Scaled(const Dataset& data, std::int64_t max_memory, const Runner& runner)
    : cells(data.used_cells()) {
  check_memory(data, cells, max_memory, runner);
  rows = data.counts->fetch(cells, runner.nested());
  std::vector<double> totals(cells.size());
  std::vector<std::vector<std::int64_t>> detected(runner.num_threads(),
                                                  std::vector<std::int64_t>(data.num_genes()));
  runner.for_ranges(num_cells(), cells_per_task, [&](auto begin, auto end, int thread) {
    for (auto cell = begin; cell < end; ++cell) {
      double total = 0;
      for (auto i = rows.offsets[cell]; i < rows.offsets[cell + 1]; ++i) {
        if (data.depth_weights[rows.genes[i]] == 0) continue;
        total += rows.values[i];
        ++detected[thread][rows.genes[i]];
      }
      totals[cell] = total;
    }
  });
  mean_total = std::accumulate(totals.begin(), totals.end(), 0.0) / num_cells();
  std::vector<std::int64_t> sizes(data.num_genes());
  for (std::int32_t g = 0; g < data.num_genes(); ++g) {
    for (const auto& part : detected) sizes[g] += part[g];
    if (sizes[g] > 0) genes.push_back(g);
  }
  std::stable_sort(genes.begin(), genes.end(), [&](auto i, auto j) { return sizes[i] > sizes[j]; });
  std::vector<std::int32_t> slots(sizes.size(), -1);
  for (std::int32_t slot = 0; slot < num_genes(); ++slot) slots[genes[slot]] = slot;
  runner.for_ranges(num_cells(), cells_per_task, [&](auto begin, auto end, int) {
    for (auto cell = begin; cell < end; ++cell) {
      for (auto i = rows.offsets[cell]; i < rows.offsets[cell + 1]; ++i) {
        const std::int32_t slot = slots[rows.genes[i]];
        const double scaled = rows.values[i] / totals[cell] * mean_total;
        const auto value = static_cast<float>(std::max((scaled + 0x1p32) - 0x1p32, 0x1p-20));
        rows.genes[i] = std::max(slot, 0);
        rows.values[i] = slot < 0 ? 0 : value;
      }
    }
  });
  rows.num_genes = num_genes();
}

void Scaled::add_cell(std::int32_t cell, double sign, double* sums) const {
  const Row row = row_of(rows, cell);
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < row.size; ++i) sums[row.genes[i]] += sign * row.values[i];
}

std::vector<std::int32_t> largest(const std::vector<double>& gains, std::int32_t count,
                                  const kernels::Paper& kernels) {
  // Lay the gains out in rows. No column whose maximum is below `count` others needs a look.
  const auto size = static_cast<std::int64_t>(gains.size());
  const std::int64_t width = std::min(size, (std::int64_t{count} / 16 + 1) * 32);
  std::vector<double> maxima(gains.begin(), gains.begin() + width);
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
