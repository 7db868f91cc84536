// Every threshold of the forecast and of the alarm. docs/forecast.md explains the method.
//
// Lengths of time are shares of the evidence, so the same values serve a minute and a week. Only
// the sizes of search grids and rules of majority stand in the code.
#pragma once

#include <cstddef>

namespace oomcast {

struct Thresholds {
  // A new trainer is importing until it has mapped no more file pages for this share of its age.
  // Higher rides out slower file systems, and delays the first estimate.
  double import_pause = 0.25;
  // Imports last this many seconds at most. Higher blinds the forecast to a job that reads files.
  double longest_import = 600;
  // A domain this full is past its imports. Lower takes more imports for growth.
  double import_fullness = 0.5;

  // Samples that make a trend, or a stay at the limit. Fewer tell sooner, and more often wrongly.
  size_t fewest_samples = 5;
  // A change counts if it exceeds this share of what is in use, and a steady rise at a tenth of
  // that. Lower notices slower leaks, and says of fewer jobs that they fit.
  double material = 0.01;
  // A rise must be this many times the scatter around its fit. Lower finds leaks under heavier
  // noise, and takes more wandering for a leak.
  double rise_over_scatter = 3;
  // With fewer samples than this, a rise must be clearer and an alarm nearer, in proportion. Lower
  // warns short jobs sooner, and alarms more warm-ups.
  double ample_samples = 50;
  // A bend or a change of rate is believed if it leaves this many times less scatter than a line.
  // Lower follows changes sooner, and discards evidence more often.
  double bend_gain = 3;
  // The first share of a job's life shows no bends and no peaks. Higher leaves out longer warm-ups,
  // and more evidence.
  double warm_up = 0.1;
  // The first share of a steady stretch is left out of the fit. Higher follows a changing pace
  // better, and averages less noise.
  double oldest_share = 0.5;
  // What lasts under this share of the evidence is a spike or a pause, and no new state. Lower sees
  // sooner that growth has ended, and takes more pauses for its end.
  double passing_share = 0.2;
  // Steps and peaks have ended once this many of their gaps have passed. Lower sees that sooner,
  // and forgets more uneven ones.
  double patience = 4;
  // A jump this many times larger than any other happened once, and is no part of the rate. Lower
  // ignores more large allocations, and more steps that will recur.
  double lone_jump = 2.5;
  // A jump that is soon undone is a spike at this many times the usual change between samples.
  // Lower cleans the floor better, and cuts into its noise.
  double spike_over_noise = 8;
  // Peaks, their gaps, and the rates of a buffer and the floor are alike from this share of each
  // other on. Lower finds more cycles and known ends, and invents some.
  double alike = 0.8;
  // A rate, a pause or a generation of workers is unlike those before it at this many times their
  // size. Lower notices a change sooner, and takes more chance for one.
  double unlike = 1.5;
  // A curve is rough from this scatter on, as a share of its rise, and wholly so at twice that.
  // Lower suits steps and noise, and follows a changing pace less.
  double roughness = 0.02;
  // A sudden rise can be one of a growing series from this share of what is in use. Lower foresees
  // more of them, and takes more wandering for one.
  double least_surge = 0.1;

  // Nothing is said beyond this many times the length of the evidence. Higher shows slow leaks
  // sooner, and less surely.
  double farthest_reach = 40;
  // An estimate is averaged over this share of the evidence, and a fit serves for as long, or for a
  // third of that during growth. Higher is steadier and cheaper, and lags more.
  double steady_share = 0.03;
  // The least half-width of the range, as a share of the time left. Higher holds more often.
  double least_error = 0.12;
  // The range ends later by this share for each length of evidence that it reaches ahead. Higher
  // allows for more growth that fades, and says less.
  double reach_error = 0.2;
  // A job fits after this many level samples. Fewer give the all-clear sooner, and to more pauses.
  size_t level_samples = 16;
  // Its slightest growth must fit for this many seconds. Lower calls more slow leaks harmless.
  double least_fit_seconds = 4 * 3600;
  // The alarm is raised when the time left is under this share of the time for which the growth has
  // been seen. Higher warns earlier, and alarms more jobs whose growth then stops.
  double alarm_reach = 0.6;
  // It ends when the time left is this many times the job's age. Lower ends it sooner, and flaps.
  double clear_reach = 3;
  // From this fullness on, a pause must last ever longer to count, and unwritten pages put an
  // all-clear in doubt. Lower is more careful, and keeps more false alarms standing.
  double near_share = 0.8;
  // At the limit it must last for this many seconds at least. Higher rides out longer garbage
  // collections and evaluations, and delays the all-clear of tight jobs.
  double near_pause = 300;
  // A domain this full is at its limit: it never fits, and can be thrashing. Lower alarms more jobs
  // that are merely tight.
  double full_share = 0.97;
  // Unwritten pages count from this share of a cgroup's limit. Lower doubts more checkpoints.
  double unwritten_share = 0.1;
};

inline constexpr Thresholds kThresholds;

}  // namespace oomcast
