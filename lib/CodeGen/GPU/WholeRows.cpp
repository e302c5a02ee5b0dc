//===- WholeRows.cpp - Reductions over a block's own sums -----------------===//

#include "WholeRows.h"

#include "VTC/Dialect/VTensor/IR/RowProduct.h"
#include "VTC/Hardware/FusedTiles.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using llvm::divideCeilSigned;
using Values = IndexEmitter::Values;

/// The vectors of a row that a thread keeps between passes.
constexpr int64_t kMaxUnrolled = 8;

WholeRows::WholeRows(GPUEmitter &e, Product product, RowKernel kernel,
                     Value result)
    : e(e), product(std::move(product)), rows(std::move(kernel)),
      result(result), count(hardware::countWholeRows(
                          this->product.batches, this->product.lhs.size,
                          this->product.rhs.size, e.getGPU().multiprocessors)) {
  rows.nest = {Coords(this->product.getResultLoops().getExtents()),
               /*parallelDims=*/{0, 1},
               /*reductionDims=*/{2}, this->product.resultCoords};
}

std::optional<WholeRows> WholeRows::match(GPUEmitter &e) {
  std::optional<vtensor::RowProduct> matched =
      vtensor::RowProduct::match(e.getKernel());
  std::optional<RowKernel> rows =
      matched ? RowKernel::match(e.getKernel()) : std::nullopt;
  if (!rows)
    return std::nullopt;

  const vtensor::Contraction &restated = matched->restated;
  Product product = Product::of(arrangeLoops(restated));
  if (product.rhs.indexEnd != getExtent(restated, restated.nDims) ||
      llvm::any_of(rows->resultDims, [&](unsigned dim) {
        return product.resultCoords[dim].dependsOn(2);
      }))
    product = Product::of(restated);
  return WholeRows(e, product, *rows, restated.op->getResult(0));
}

Lanes WholeRows::chooseLanes() const {
  Footprint footprint(product.getResultLoops());
  for (Operation *anchor : getAnchors(e.getKernel()))
    footprint.addInputs(cast<linalg::GenericOp>(anchor), product.resultCoords);
  for (vtensor::StoreOp store : rows.positionStores) {
    footprint.addValue(store.getValue(), product.resultCoords);
    footprint.addStore(store, product.resultCoords);
  }
  return e.getLanes(
      std::gcd(footprint.getVectorWidth(2, ResultLayout::kMaxVectorWidth),
               product.rhs.size));
}

void WholeRows::finish(ResultTile &sums, const Expr &batch,
                       const Expr &firstRow) {
  Lanes lanes = chooseLanes();
  int64_t vectors = product.rhs.size / lanes.count;
  int64_t teamSize =
      std::min<int64_t>(llvm::bit_ceil<uint64_t>(vectors), kWarpSize);
  // Smaller teams leave fewer lanes idle, as long as each reads whole lines.
  while (vectors % teamSize != 0 && teamSize * lanes.count > kWarpSize &&
         2 * vectors <= kMaxUnrolled * teamSize)
    teamSize /= 2;
  int64_t teams = e.getNumThreads() / teamSize;
  Expr team = e.getThread().floorDiv(teamSize);
  Expr member = e.getThread().mod(teamSize);

  e.barrier();
  e.forEach(divideCeilSigned(count, teams), [&](Expr round) {
    // Teams past the last row still take part in the shuffles.
    Expr m = round * teams + team;
    Coords row = {batch, firstRow + m};
    Guard hasRow = {lessThan(m, count), lessThan(row[1], product.lhs.indexEnd)};
    using Visitor = function_ref<Values(Expr, const Guard &, ValueRange)>;
    auto foldRow = [&](ValueRange inits, Visitor visit) {
      auto addStep = [&](ArrayRef<Expr> step, ValueRange carried) {
        Expr vector = step.front() * teamSize + member;
        e.setAnchor(result,
                    sums.sumSlices(m.mod(count),
                                   vector.mod(vectors) * lanes.count, lanes));
        Guard guard = hasRow;
        guard.push_back(lessThan(vector, vectors));
        return visit(vector * lanes.count + lanes.getIndex(), guard, carried);
      };
      return foldNest(e, ceilDiv(vectors, teamSize), inits, addStep,
                      kMaxUnrolled);
    };

    for (const RowKernel::Pass &pass : rows.passes) {
      Values partials = foldRow(
          rows.getNeutrals(e, pass, lanes),
          [&](Expr n, const Guard &guard, ValueRange before) {
            return rows.accumulate(e, pass, before, row, n, lanes, guard);
          });
      for (size_t i = 0; i < pass.size(); ++i) {
        auto combine = [&](Value lhs, Value rhs) {
          return pass[i].combine(e, lhs, rhs);
        };
        pass[i].finish(e, e.reduceLanes(pass[i].combineLanes(e, partials[i]),
                                        teamSize, combine));
      }
    }
    if (!rows.positionStores.empty())
      foldRow({}, [&](Expr n, const Guard &guard, ValueRange) {
        rows.storePosition(e, row, n, lanes, guard);
        return Values();
      });
    hasRow.push_back(lessThan(member, 1));
    rows.storeRow(e, row, {}, hasRow);
  });
}
