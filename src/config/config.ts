import { invalidInput, messageOf, Problems } from "../errors.ts";
import { memo } from "../util/collections.ts";
import { rereadIni } from "./ini-files.ts";
import type { Option } from "./option.ts";

/** One option's value as text, and what set it: `file` (the cloud file), `flag`, or the path of an ini file. */
export interface Setting {
  key: string;
  /** Absent for a secret, which is read again from its ini file. */
  value?: string;
  origin: string;
}

/** The node's options, typed. */
export class Config {
  private readonly byKey: Map<string, Setting[]>;
  /** The options that have been asked for. */
  readonly asked = new Set<Option>();
  private readonly parsed = new Map<string, unknown>();

  /** `places` says where this run's input set an option, for messages. */
  constructor(
    readonly settings: readonly Setting[],
    private readonly places: ReadonlyMap<string, () => string> = new Map(),
  ) {
    this.byKey = Map.groupBy(settings, (setting) => setting.key);
  }

  get<T>(option: Option<T>): T {
    return memo(this.parsed, option.key, () => {
      this.asked.add(option);
      const text = this.text(option);
      try {
        return option.parse(text);
      } catch (error) {
        throw invalidInput(
          this.where(option),
          option.secret ? "is not valid" : messageOf(error),
          `Set it again, or use --unset ${option.key}.`,
        );
      }
    }) as T;
  }

  isSet(option: Option): boolean {
    this.asked.add(option);
    return this.byKey.has(option.key);
  }

  /** The text that is set for an option, wherever it came from. */
  written(option: Option): string | undefined {
    return this.byKey.has(option.key) ? this.text(option) : undefined;
  }

  where(option: Option): string {
    return this.places.get(option.key)?.() ?? `option ${option.key}`;
  }

  private text(option: Option): string {
    const settings = this.byKey.get(option.key);
    if (!settings) return option.fallback;
    return settings.map(({ value, origin }) => value ?? this.reread(option, origin)).join(",");
  }

  private reread(option: Option, path: string): string {
    const problems = new Problems();
    const files = [...new Set(this.settings.map(({ origin }) => origin).filter((origin) => origin.startsWith("/")))];
    const value = rereadIni(option, path, files, problems);
    problems.throwIfAny();
    return value ?? option.fallback;
  }
}
