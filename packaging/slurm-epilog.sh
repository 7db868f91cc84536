#!/bin/bash
# A Slurm epilog that appends oomcast's summary to a batch job's output.
# In slurm.conf: Epilog=/usr/share/oomcast/slurm-epilog.sh
#
# It always exits with 0, because Slurm drains a node whose epilog fails. The job's owner chose its
# name, its folder and its output's pattern. They are never evaluated, and the file is opened as
# that user.
export PATH=$PATH:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin LC_ALL=C
cd / || exit 0

readonly NO_TASK=4294967294 # what %a gives outside an array

# Sets the job's fields. `scontrol` will not do, as it expands only some patterns before 25.05.
# Each field ends in a random word, because a name or a path can hold any other text.
ask_controller() {
  local end field format='' id is_batch
  end=x$(</proc/sys/kernel/random/uuid)
  for field in JobID BatchFlag ArrayJobID ArrayTaskID BatchHost RestartCnt Name WorkDir STDOUT; do
    format+=${format:+,}$field:0$end
  done
  # One task of an array has the array's id, for which all its tasks are listed.
  while [[ ${id#$'\n'} != "$SLURM_JOB_ID" ]]; do
    for field in id is_batch array task node restarts name folder pattern; do
      IFS='' read -r -d '' "${field?}" || return 1
    done
  done < <(timeout 30 squeue --noheader --all --states all --jobs "$SLURM_JOB_ID" \
    --Format "$format" | sed "s/$end/\\x00/g")
  [[ $task =~ ^[0-9]+$ ]] || task=$NO_TASK
  # Before 25.11 squeue makes up the default, and before 24.05 it gets that of an array wrong.
  case $pattern in
    "$folder/slurm-$SLURM_JOB_ID.out" | "$folder/slurm-%j.out" | "$folder/slurm-%A_%a.out")
      [[ $task == "$NO_TASK" ]] && pattern=slurm-%j.out || pattern=slurm-%A_%a.out
      ;;
  esac
  [[ $is_batch != 0 && $restarts =~ ^[0-9]+$ ]]
}

# Appends to `path` what "%DIGITS LETTER" stands for in a batch script's output.
add_field() {
  local digits=$1 letter=$2 number=''
  case $letter in
    A) number=$array ;;
    a) number=$task ;;
    J | j) number=$SLURM_JOB_ID ;;
    n | t) number=0 ;;
    s) path+='batch' && return ;;
    u) path+=$SLURM_JOB_USER && return ;;
    x) path+=$name && return ;;
    N)
      ((release >= 2511)) && path+=$node && return
      host=${host:-$(timeout 30 sinfo --noheader --all --nodes "$node" --format %n)}
      path+=${host%%[.$'\n']*} && return
      ;;
    b) ((release >= 2411)) && number=$((task % 10)) ;;
    r) ((release >= 2511)) && number=$restarts ;;
    S) ((release >= 2511)) && path+=$SLURM_JOB_SLUID && return ;;
  esac
  if [[ -n $number ]]; then
    [[ $digits =~ ^0*([0-9]?)$ ]] && digits=${BASH_REMATCH[1]} || digits=10
    path+=$(printf "%0${digits}d" "$number")
  elif [[ -n $digits ]] && ((release < 2511)); then
    path+=${digits: -1}$letter
  elif [[ -n $letter ]] || ((release < 2511)); then # later releases drop a % at the end
    path+=%$digits$letter
  fi
}

# Sets `path` as slurmstepd does. A backslash anywhere turns the patterns off.
expand_pattern() {
  local rest=$pattern
  [[ $pattern == /* ]] && path='' || path=${folder%/}/
  if [[ $pattern == *\\* ]] && ((release >= 2511)); then
    rest=${pattern//\\/}
  elif [[ $pattern == *\\* ]]; then
    while [[ $rest =~ ^([^\\]*)\\(\\?)(.*)$ ]]; do
      path+=${BASH_REMATCH[1]}${BASH_REMATCH[2]} rest=${BASH_REMATCH[3]}
    done
  else
    while [[ $rest =~ ^([^%]*)%(%|([0-9]*)([^%]?))(.*)$ ]]; do
      path+=${BASH_REMATCH[1]} rest=${BASH_REMATCH[5]}
      if [[ ${BASH_REMATCH[2]} == % ]]; then
        path+=%
      else
        add_field "${BASH_REMATCH[3]}" "${BASH_REMATCH[4]}"
      fi
    done
  fi
  path+=$rest
}

# Whether the last summary in the input has a worse verdict, or asks for 5% more, than each one of
# the job's other nodes, or of `oomcast run`, since the job's own output. No size counts as the most.
# shellcheck disable=SC2317
is_news() {
  awk -v job="$SLURM_JOB_ID" '
    /^oomcast summary / { summaries[++count] = $0; next }
    /^ / && count { summaries[count] = summaries[count] $0; next }
    !/^(\[[^ ]*\] error|slurmstepd[^ ]*|srun): |^$/ { count = 0 }
    function verdict(text) { return text ~ /: +killed/ ? 2 : text ~ /: +growing/ }
    function size(text) { return match(text, /--mem=[0-9]+M/) ? substr(text, RSTART + 6) + 0 : 1e15 }
    END {
      new = summaries[count]
      for (i = 1; i < count; i++) {
        if (summaries[i] !~ "^oomcast summary on | job +" job " ") continue
        worse = verdict(new) - verdict(summaries[i])
        if (worse < 0 || (worse == 0 && size(new) <= 1.05 * size(summaries[i]))) exit 1
      }
    }'
}

# Runs as the job's user, with the summary as its input. Fails if there is no such file. The nodes
# of a job take turns, where the file system has locks.
# shellcheck disable=SC2317
append_to() {
  local summary end
  IFS='' read -r -d '' summary
  [[ -f $1 ]] && exec 3>>"$1" || return 1
  flock --wait 15 3
  end=$(tail --bytes 1M "$1" | tr -d '\0' && echo .) # the dot keeps the last newline
  end=${end%.}
  # A requeued job that left no new record would get that of its run before.
  [[ $end == *"$summary"* ]] && return 0
  [[ -z $end || $end == *$'\n' ]] || summary=$'\n'$summary
  printf %s "$end" "$summary" | is_news && printf %s "$summary" >&3
  return 0
}

append_as_user() {
  expand_pattern
  timeout --signal KILL 30 setpriv --reuid "$SLURM_JOB_UID" --regid "$SLURM_JOB_GID" --init-groups \
    bash -c "$(declare -f is_news append_to); append_to \"\$1\"" bash "$path" <<<"$summary" &>/dev/null
}

# The agent lists a job at its first sample after the job's end.
sleep "${OOMCAST_WAIT_SECONDS:-3}"
summary=$(oomcast jobs --state-dir "${OOMCAST_STATE_DIR:-/var/lib/oomcast}" --job "$SLURM_JOB_ID") || exit 0

release=9999 # 2205 is 22.05
[[ $(timeout 30 squeue --version) =~ ([0-9]+)\.([0-9]{2}) ]] && release=${BASH_REMATCH[1]}${BASH_REMATCH[2]}

# Where Slurm sets this variable, most patterns need no call to the controller.
pattern=$SLURM_JOB_STDOUT folder=$SLURM_JOB_WORK_DIR
array='' task='' node='' host='' restarts=0 name=''
if [[ -z $pattern || $pattern =~ %[0-9]*[AabNrx] ]]; then ask_controller || exit 0; fi

# A job that is being requeued may have the count of its next run already.
append_as_user || { [[ $pattern =~ %[0-9]*r ]] && ((restarts-- > 0)) && append_as_user; }
exit 0
