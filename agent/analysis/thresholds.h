// Every threshold of the forecast and of the alarm. docs/forecast.md explains the method.
//
// Lengths of time are shares of the evidence, so the same values serve a minute and a week. Only
// the sizes of search grids and rules of majority stand in the code.
#pragma once

#include <cstddef>

namespace oomcast {

struct Thresholds {
  // ---- What counts as growth

  // A change is material if it exceeds this share of the room that is left. Lower notices slower
  // leaks sooner, and takes more noise for a change.
  double material = 0.01;
  // It must also exceed this share of what is in use, which matters when little room is left.
  double material_use = 0.002;
  // Samples that an estimate needs. Fewer show it sooner, and mistake more warm-ups for growth.
  size_t fewest_samples = 5;
  // The rise must be this many times the scatter around the fit. Lower finds leaks under heavier
  // noise, and takes more wandering for a leak.
  double rise_over_scatter = 4;
  // With fewer samples than this, that factor grows in proportion. With more it shrinks, down to
  // this share of itself.
  double noise_samples = 36;
  double noise_relief = 1;
  // It must also be this share of a material change. Lower shows slower leaks sooner.
  double least_rise = 0.001;
  // Buffers that fill at this share of the floor's rate are all of its growth. The two rates are
  // measured apart, so higher takes their difference for a leak.
  double buffer_share = 0.8;
  // No estimate is given beyond this many times the length of its evidence.
  double farthest_reach = 40;

  // ---- Which part of the history is fitted

  // A rate this many times higher or lower than any before it starts a new regime. Lower follows
  // changes sooner, and discards evidence more often.
  double rate_change = 1.5;
  // Beside growth this many times larger, other growth counts as none.
  double dwarfed_by = 8;
  // A pause lasts until memory has gained this share of its whole rise. Lower takes noise for
  // gains.
  double pause_gain = 0.05;
  // A slowdown must last for this share of the evidence. Lower ends start-up sooner, and takes more
  // pauses for the end of growth.
  double slowdown_share = 0.2;
  // A slowdown must also last this many times the longest earlier pause, and a rate is taken over
  // as many pauses. Lower sees sooner that steps have ended, and takes more treads for the end.
  double pauses = 4;
  // The first share of a regime is left out of the fit. Higher follows a changing pace better, and
  // averages less noise.
  double oldest_share = 0.4;
  // The same for copy-on-write, whose first, fast copies say nothing about the dataset's.
  double oldest_copy_share = 0.15;
  // A jump this many times larger than any other happened once, and is no part of the rate.
  double lone_jump = 2.5;
  // Slowing is believed in full if it leaves this many times less scatter than a line does, and in
  // part below that. Lower suits growth that fades, and takes more wandering for fading.
  double bend_gain = 3;
  // The rate is taken to fall no faster than this power of the age. Under 1, it never ends.
  double steepest_bend = 0.8;

  // A fit serves until this share of its evidence has passed, or memory moves materially. Higher
  // costs less, and follows changes later.
  double refit_share = 0.01;
  // It serves for this share, up to these seconds, while the latest change puts no kill in reach.
  double calm_refit_share = 0.2;
  double calm_refit_seconds = 5;
  // Without an alarm, an estimate is tentative until it has stood for this share of the job's age.
  double tentative_share = 1.0 / 3;

  // ---- Start-up

  // A new trainer is importing until it has mapped no more file pages for this share of its age,
  // and for this many seconds at most. Higher rides out slower file systems, and delays the first
  // estimate.
  double import_pause = 0.25;
  double longest_import = 600;
  // A job that maps a dataset goes on reading files, so a domain this full is past its imports.
  double import_fullness = 0.5;

  // ---- Passing peaks

  // A jump this many times the usual change between samples, and soon undone, is a spike and no
  // part of the floor.
  double spike_over_noise = 8;
  // Peaks below this share of the tall ones are not the ones that kill.
  double tall_peak = 0.8;
  // Peaks are periodic if their gaps differ by less than this share. The kill is then put at a
  // peak.
  double period_jitter = 0.2;
  // Peaks that give back this share of their height pass, and others are the edges of steps.
  double peak_fall = 1.0 / 3;
  // An edge must lie this share of a step above the trend. That of a true step lies half a step
  // above it, and a pace that only wanders stays far nearer.
  double step_edge = 0.2;
  // These only name the shape: peaks under this share of what is in use get no name, and those
  // that stand this share of their swing above the usual level are spikes.
  double named_swing = 0.03;
  double spike_height = 0.7;
  // Workers that outlive every earlier generation by this factor are taken to stay.
  double outlived_by = 1.5;

  // ---- The range

  // The least half-width of the range, as a share of the time left.
  double least_error = 0.08;
  // How much of the drift of the job's earlier deadlines is expected again.
  double drift_weight = 1;
  // How much later the kill may be for each length of evidence that the estimate reaches ahead,
  // since growth stops more often than it speeds up.
  double reach_error = 0.15;

  // ---- "Fits"

  // It is judged on this last share of the job's age, which must hold this many samples. Lower
  // gives the all-clear sooner, and more often during a pause.
  double level_share = 0.5;
  size_t level_samples = 16;
  // The growth in that time must fit `farthest_reach` times over, and for this many seconds at
  // least, since jobs last hours however young they are. Lower calls slower leaks harmless.
  double least_fit_seconds = 4 * 3600;
  // That time is multiplied by these for a steady leak, and for copy-on-write, which always slows.
  double leak_caution = 5;
  double copy_caution = 0.15;
  // All that must end this share of the limit below the limit.
  double fit_margin = 0.02;
  // It then stands until there is an estimate, or memory tops its high by this share of a material
  // change. Lower takes it back sooner, and more often for noise.
  double new_growth = 0.5;

  // ---- The alarm

  // It is raised when the time left is under this share of the time for which the growth has been
  // seen. Higher warns earlier, and alarms more jobs whose growth then stops.
  double alarm_reach = 0.6;
  // With fewer samples than this, that share shrinks in proportion, down to the least that still
  // warns a job of a few seconds.
  double alarm_samples = 60;
  double least_alarm_reach = 0.2;
  // Memory must have reached a new high within this many times its longest earlier pause.
  double alarm_pauses = 1.5;
  // The estimate must stay that near for this share of the evidence, so that a spike raises none.
  double steady_share = 0.03;
  // Without a fresh estimate, it rests on the growth in this last share of the job's age. Higher
  // rides out longer stalls, and alarms for longer after growth has stopped.
  double resume_share = 0.4;
  // It ends when the job fits, or when the time left exceeds this many times the job's age.
  double clear_reach = 3;
  // A domain can be thrashing once it has been this full for this many samples.
  double full_share = 0.97;
  double near_share = 0.85;
  size_t thrashing_samples = 4;
  // Unwritten pages put a cgroup's outlook in doubt when they are this share of its limit, and
  // bring it to this fullness. The kernel mostly slows the writer down, so they raise no alarm.
  double unwritten_share = 0.1;
  double unwritten_fullness = 0.8;
};

inline constexpr Thresholds kThresholds;

}  // namespace oomcast
