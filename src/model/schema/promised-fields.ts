// The part of `field` that outside plugins are promised.
export {
  boolean,
  cidr,
  identity,
  integer,
  ip,
  list,
  mac,
  mapping,
  oneOf,
  orNull,
  prefix,
  reference,
  text,
} from "./fields.ts";
