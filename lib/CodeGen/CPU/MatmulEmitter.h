//===- MatmulEmitter.h - One task of outer products -------------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_CPU_MATMULEMITTER_H
#define VTC_LIB_CODEGEN_CPU_MATMULEMITTER_H

#include "Claims.h"
#include "SharedScalars.h"

namespace vtc::cpu {

/// The sums of each part of a split depth, padded to whole blocks.
struct PartialSums {
  explicit PartialSums(const MatmulPlan &plan)
      : pitch(getSpreadPitch(roundUp(plan.x.steps.getSize(), plan.blockX))),
        shape{plan.outer.getExtent(), plan.numSplits,
              plan.countRowBlocks() * plan.blockRows, pitch} {}

  Expr getOffset(const Expr &outer, const Expr &split, const Expr &row,
                 const Expr &column) const {
    return linearize({outer, split, row, column}, shape);
  }

  int64_t pitch;
  Coords shape;
  Expr offsetBytes;
};

class MatmulEmitter {
public:
  MatmulEmitter(Stage &stage, const vtensor::Contraction &contraction,
                const MatmulPlan &plan, const PartialSums &partialSums,
                const std::optional<SharedScalars> &shared,
                ArrayRef<Expr> task);

  void emit();
  /// For a plan with claimants. `columns` numbers the task's block of columns.
  void emit(const Claims &claims, const Expr &columns);

private:
  using Values = Stage::Values;

  /// The first row and the first vector of a tile, counted within the task.
  struct Tile {
    Expr row;
    Expr vector;
  };

  void stageVectors(const LoopBlock &depth);
  void stagePanels(const LoopBlock &depth);
  void stageScalars(const LoopBlock &depth);
  Values accumulate(const Tile &tile, const LoopBlock &depth,
                    mlir::ValueRange sums, bool mayOverhang);
  /// The address of a run of scalars, or null if they have none.
  mlir::Value findScalars(const Expr &row, const Expr &step);
  void emitTile(const Tile &tile, const LoopBlock &depth, const Expr &index);
  /// Takes `rows` through `depth`, the task's block `index`, whose vectors are
  /// staged.
  void emitRows(const LoopBlock &depth, const Expr &index);
  /// Runs the epilogue on the buffered sums of a row of tiles.
  void finishStrip(const Expr &top, const LoopBlock &columns);
  void finishTile(const Tile &tile, mlir::ValueRange sums);
  /// Runs the epilogue on the buffered sums of the block, along the rows.
  void finishTransposed();
  void fetchAhead(const Tile &tile);
  /// Fetches the run of scalars at `step` of the task's `row` in `numSteps`.
  Trickle fetchRun(const Expr &row, const Expr &step, int64_t numSteps);
  /// What `tile` fetches as it runs through `depth`.
  SmallVector<Trickle, 2> getTrickles(const Tile &tile, const LoopBlock &depth);

  bool isOneRun() const { return plan.blockY == 1 || plan.flatPitch; }
  /// The lanes from one step of `y` to the next.
  int64_t getPitchY() const {
    return plan.flatPitch ? plan.flatPitch : plan.blockX;
  }
  /// Where a vector of the task lies, counted from the task's corner.
  Expr getY(const Expr &vector) const {
    return isOneRun() ? 0 : vector.floorDiv(plan.blockX / lanes.count);
  }
  Expr getX(const Expr &vector) const {
    return (isOneRun() ? vector : vector.mod(plan.blockX / lanes.count)) *
           lanes.count;
  }
  LoopPoint atColumns(const Expr &vector, Lanes width) const {
    return corner.with(plan.y.steps, ys.start + getY(vector))
        .with(plan.x.steps, xs.start + getX(vector) + width.getIndex());
  }
  /// Holds if all vectors of `tile` exist and are full.
  Guard isFullWidth(const Tile &tile) const;

  bool isSplit() const { return plan.numSplits > 1; }

  Expr getSumOffset(const Tile &tile, const Expr &row,
                    const Expr &vector) const;
  void storeSums(const Tile &tile, mlir::ValueRange sums);

  Stage &stage;
  const vtensor::Contraction &contraction;
  const MatmulPlan &plan;
  const std::optional<SharedScalars> &shared;
  Lanes lanes;
  mlir::Type vectorType;
  LoopPoint corner;
  LoopBlock rows, ys, xs;
  Expr numVectors;
  Expr outer, split;

  HaloTile halo;
  mlir::Value vectorBuffer, scalarBuffer, sumBuffer;
  int64_t planePitch = 0, panelPitch = 0;
  int64_t scalarRowStride = 0, scalarStepStride = 0;
  int64_t sumPitch = 0;
  Expr sumCorner;
};

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_MATMULEMITTER_H
