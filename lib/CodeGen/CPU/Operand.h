//===- Operand.h - The operands and loops of a contraction ------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_CPU_OPERAND_H
#define VTC_LIB_CODEGEN_CPU_OPERAND_H

#include "Schedule.h"
#include "VTC/CodeGen/Common/Footprint.h"

#include <set>

namespace vtc::cpu {

using llvm::divideCeilSigned;

/// The least multiple of `granule` that cuts `extent` into no more blocks than
/// `limit` does, so that the last block is not much shorter than the others.
int64_t getEvenBlock(int64_t extent, int64_t limit, int64_t granule = 1);

/// A distance of at least `elements` f32 between the rows of a buffer: an odd
/// number of cache lines, so that a column spreads over all sets of the cache.
int64_t getSpreadPitch(int64_t elements);

/// Whether `extent` is certain to be a multiple of `size`.
bool isMultiple(const Expr &extent, int64_t size);

/// The contraction that anchors `kernel`, unless it has a loop of extent 0.
/// Batch loops along which an operand stands still count as M or N.
std::optional<vtensor::Contraction> matchContraction(vtensor::KernelOp kernel);

/// Loops of a contraction that run as one, in row-major order.
struct LoopGroup {
  LoopGroup() = default;
  /// Leaves out loops of extent 1.
  LoopGroup(const vtensor::Contraction &contraction, ArrayRef<unsigned> loops);

  /// The number of steps.
  Expr getExtent() const { return getProduct(extents); }
  bool isStatic() const { return !getExtent().hasSymbol(); }
  /// The same if it is static, and otherwise the number to tune for.
  int64_t getSize() const { return llvm::product_of(sizes); }

  SmallVector<unsigned> dims;
  Coords extents;
  SmallVector<int64_t> sizes;
};

/// A value for each loop of a contraction; at first 0.
struct LoopPoint {
  explicit LoopPoint(const vtensor::Contraction &contraction)
      : loops(contraction.extents.size()) {}

  /// This point, with the loops of `group` at step `index`.
  LoopPoint with(const LoopGroup &group, const Expr &index) const;

  Coords loops;
};

/// One input of a contraction.
class Operand {
public:
  static Operand getLhs(const vtensor::Contraction &contraction) {
    return {contraction.lhs, contraction.lhsCoords, contraction.loops};
  }
  static Operand getRhs(const vtensor::Contraction &contraction) {
    return {contraction.rhs, contraction.rhsCoords, contraction.loops};
  }

  Coords getCoords(const LoopPoint &point) const {
    return substitute(coords, point.loops);
  }
  bool isF32() const;
  /// Whether it has several pieces, as a padded image does.
  bool isPiecewise() const {
    return codegen::Footprint::ofValue(tensor).isPiecewise();
  }

  /// The length of the runs along `group` that are contiguous in memory.
  int64_t getContiguousLength(const LoopGroup &group) const;
  /// Whether vectors of `lanes` steps along `group` are plain loads.
  bool isContiguous(const LoopGroup &group, int64_t lanes) const;
  /// The distance in elements between steps of `group`, if it is constant and
  /// an element is a load and nothing else: no prologue, branch or lookup.
  std::optional<int64_t> getStride(const LoopGroup &group) const;

  /// A number of steps that divides `group`, such that each run of so many is
  /// likely to be plain memory at one address, in whichever piece and after
  /// whatever lookup.
  int64_t getAddressedLength(const LoopGroup &group) const;
  /// For prefetches of an operand that has a stride. It ignores guards, and is
  /// null unless there is one access.
  mlir::Value getAddress(Stage &stage, const LoopPoint &point) const;

  /// The elements at `at`, in f32, and 0 outside `predicate`.
  mlir::Value load(Stage &stage, ArrayRef<Expr> at, Lanes lanes = {},
                   const Guard &predicate = {}) const;

  mlir::Value tensor;
  /// Over the loops.
  Coords coords;

private:
  Operand(mlir::Value tensor, ArrayRef<Expr> coords, const Domain &loops)
      : tensor(tensor), coords(coords), loops(loops) {}

  Domain loops;
};

/// As `Operand::getContiguousLength`, for the stores of the result.
int64_t getStoredLength(const vtensor::Contraction &contraction,
                        const LoopGroup &group);

/// The part [start, start + size) of a loop over [0, extent). Only the last
/// block reaches past the end.
struct LoopBlock {
  static LoopBlock get(const Expr &index, int64_t size, const Expr &extent) {
    return {index * size, size, extent};
  }

  /// The number of steps that lie inside the loop.
  Expr getCount(Stage &stage) const {
    return stage.bindMin(size, extent - start);
  }
  /// The number of tiles of `tileSize` that cover them.
  Expr countTiles(Stage &stage, int64_t tileSize) const {
    return stage.simplify(ceilDiv(getCount(stage), tileSize));
  }
  /// Step `i` of the tile of `tileSize` at `first`, or the loop's last step if
  /// that lies past the end.
  Expr clamp(Stage &stage, const Expr &first, int64_t i,
             int64_t tileSize) const;
  /// Holds in the last block.
  Guard isLast() const { return {start + size - extent}; }

  /// Covers those steps with vectors, several registers wide as far as they go,
  /// so that the long dependence chains of an epilogue overlap. `body` gets the
  /// first step, counted from `start`. `size` is a whole number of registers.
  void forEachVector(Stage &stage, function_ref<void(Expr, Lanes)> body) const;

  Expr start;
  int64_t size;
  Expr extent;
};

/// The steps in (0, extent) at which `operand` changes pieces, whatever the
/// other loops are, and `extent` itself.
std::set<int64_t> findCuts(Stage &stage, const Operand &operand, int64_t extent,
                           function_ref<Coords(const Expr &)> coordsAt);

/// Copies the elements of `operand` at `coordsAt(i)`, for each `i` of `block`,
/// to consecutive f32 from `offset` in `buffer`. Maps and prologues act here,
/// so that the loops that read `buffer` are dense.
void stageRun(Stage &stage, const Operand &operand, const LoopBlock &block,
              function_ref<Coords(const Expr &)> coordsAt, mlir::Value buffer,
              const Expr &offset);

/// As `stageRun` for each `i` of `rows`, to rows that are `pitch` apart, where
/// the operand is contiguous along `i` instead. Squares of a vector's width are
/// transposed in registers, and `buffer` must have room for whole squares.
/// `columns` is a whole number of them.
void stageTransposed(Stage &stage, const Operand &operand,
                     const LoopBlock &rows, const LoopBlock &columns,
                     function_ref<Coords(const Expr &, const Expr &)> coordsAt,
                     mlir::Value buffer, const Expr &offset, int64_t pitch);

/// Runs the epilogue on sums whose lanes are the first steps of `across`, where
/// the result is contiguous along `along` instead. `getSums` takes a step from
/// the start of `along`, and is asked for whole squares. `along` starts at a
/// whole number of vectors.
void storeTransposed(
    Stage &stage, const LoopBlock &across, const LoopBlock &along,
    function_ref<mlir::Value(const Expr &)> getSums,
    function_ref<Coords(const Expr &across, const Expr &along)> coordsAt);

/// Rough costs, in cycles, that choose between schedules.
namespace cost {
/// Of moving `count` elements to or from a buffer.
inline double getMove(double count, bool isContiguous, const Host &host) {
  return count * (isContiguous ? 2.0 / double(host.getNumLanes()) : 1.5);
}
/// Of staging `count` elements from many short runs, which the processor does
/// not fetch ahead. A transpose hides behind that wait.
inline double getFetch(double count, const Host &host) {
  return count * 9.0 / double(host.getNumLanes());
}
/// Of an element that is staged alone, and must look for its piece of a map.
constexpr double kPieceCycles = 8;
inline double getTranspose(double count, const Host &host) {
  return count * 5.0 / double(host.getNumLanes());
}
/// Of one step of a register tile. A core starts two loads and two FMAs in a
/// cycle, and an FMA takes four.
inline double getStep(int64_t fmas, int64_t loads) {
  return double(std::max({fmas, loads, int64_t(8)})) / 2 + 0.1 * double(loads);
}
/// `cycles` of work, and those of the threads that `tasks` leave without any.
inline double addIdleThreads(double cycles, int64_t tasks, const Host &host) {
  int64_t usable = std::min(host.threads, host.getNumTasks(int64_t(cycles)));
  return cycles * std::max(1.0, double(usable) / double(tasks));
}
} // namespace cost

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_OPERAND_H
