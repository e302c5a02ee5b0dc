//===- Ring.h - Stages between a producer and its consumers -----*- C++ -*-===//
//
// Each stage has two mbarriers, which say that it is full and that it is free.
// Both sides walk the stages in the same order, each with a cursor of its own:
//
//   producer:  ring.fill(cursor, {{loader, tile, origin}});
//   consumer:  Expr stage = ring.acquire(cursor);  ...  ring.release(cursor);
//   both:      cursor = ring.advance(cursor);
//
// Every consumer must release every stage that is filled.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_HOPPER_RING_H
#define VTC_LIB_CODEGEN_GPU_HOPPER_RING_H

#include "MBarrier.h"
#include "Roles.h"
#include "TileLoader.h"

namespace vtc::codegen {

struct TileLoad {
  const TileLoader &loader;
  /// The first of its stages.
  PanelTile tile;
  Coords origin;
};

class Ring {
public:
  /// What the producer's threads write into a stage.
  enum class Copies : uint8_t { None, Asynchronous, Any };

  /// The whole block calls this, before `Roles::emit`. `loaders` are those that
  /// fill a stage together, perhaps with other copies by the producer's
  /// threads.
  Ring(GPUEmitter &e, const Roles &roles, int64_t stages,
       ArrayRef<const TileLoader *> loaders, Copies others = Copies::None);

  /// A cursor is an i32, which loops carry.
  mlir::Value getStart() const;
  mlir::Value advance(mlir::Value cursor) const;

  /// Waits until the stage is free, and starts its loads.
  void fill(mlir::Value cursor, ArrayRef<TileLoad> loads,
            function_ref<void(const Expr &stage)> copyOthers = nullptr) const;
  /// Waits until the stage is full, and returns its number.
  Expr acquire(mlir::Value cursor) const;
  /// To be called once the products that read the stage have been waited for.
  void release(mlir::Value cursor) const;

private:
  enum class Signal : uint8_t { Full, Free };

  /// Counts twice round the ring, since a barrier has two phases.
  Expr bind(mlir::Value cursor) const { return e.bind(cursor, 2 * stages); }
  MBarrier getBarrier(Signal signal, const Expr &position) const;
  void wait(Signal signal, const Expr &position) const;

  GPUEmitter &e;
  int64_t stages;
  Copies copies;
  bool usesCopyEngine;
  mlir::Value barriers;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_HOPPER_RING_H
